#include "constant.h"

__global__ void scale(int *values) { values[threadIdx.x] *= factor; }

int main() {
  set_factor(7);
  int *values = to_gpu(std::vector<int>(64, 6));
  scale<<<1, 64>>>(values);
  return verdict("constant memory", values, std::vector<int>(64, 42));
}
