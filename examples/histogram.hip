#include "check.h"

__global__ void count(const int *values, int *bins) {
  atomicAdd(&bins[values[blockIdx.x * blockDim.x + threadIdx.x]], 1);
}

int main() {
  const int n = 1 << 20, kinds = 61;
  std::vector<int> values(n), expected(kinds);
  for (int i = 0; i < n; i++) expected[values[i] = (i ^ i >> 7) % kinds]++;
  int *bins = to_gpu(std::vector<int>(kinds));
  count<<<n / 256, 256>>>(to_gpu(values), bins);
  return verdict("histogram", bins, expected);
}
