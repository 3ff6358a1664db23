#include "check.h"

constexpr int GROUP = 256;

__global__ void sum_groups(const int *values, int *sums) {
  __shared__ int partial[GROUP];
  partial[threadIdx.x] = values[blockIdx.x * GROUP + threadIdx.x];
  for (unsigned half = GROUP / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

int main() {
  const int groups = 1000;
  std::vector<int> values(groups * GROUP), expected(groups);
  for (int i = 0; i < groups * GROUP; i++) expected[i / GROUP] += values[i] = i % 97;
  int *sums = to_gpu(std::vector<int>(groups));
  sum_groups<<<groups, GROUP>>>(to_gpu(values), sums);
  return verdict("reduction", sums, expected);
}
