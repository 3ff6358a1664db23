#include "check.h"

constexpr int N = 128, TILE = 16;

__global__ void multiply(const float *a, const float *b, float *product) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0;
  for (int start = 0; start < N; start += TILE) {
    left[y][x] = a[row * N + start + x];
    right[y][x] = b[(start + y) * N + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  product[row * N + column] = sum;
}

int main() {
  std::vector<float> a(N * N), b(N * N), expected(N * N);
  for (int i = 0; i < N * N; i++) a[i] = i % 7, b[i] = i % 11;
  for (int i = 0; i < N * N; i++)
    for (int k = 0; k < N; k++) expected[i] += a[i / N * N + k] * b[k * N + i % N];
  float *product = to_gpu(std::vector<float>(N * N));
  multiply<<<dim3(N / TILE, N / TILE), dim3(TILE, TILE)>>>(to_gpu(a), to_gpu(b), product);
  return verdict("matrix product", product, expected);
}
