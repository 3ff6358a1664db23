#include "check.h"

__global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

int main() {
  const int n = 1 << 20;
  std::vector<float> x(n), expected(n);
  for (int i = 0; i < n; i++) {
    x[i] = i % 1000;
    expected[i] = 3 * x[i] + 1;
  }
  float *y = to_gpu(std::vector<float>(n, 1));
  saxpy<<<n / 256, 256>>>(n, 3, to_gpu(x), y);
  return verdict("saxpy", y, expected);
}
