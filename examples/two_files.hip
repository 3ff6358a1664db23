// Link this with two_files_double.hip.
#include "check.h"

void double_all(int *values, int count);

static __global__ void change(int *values) { values[threadIdx.x] += 1; }

int main() {
  int *values = to_gpu(std::vector<int>(64, 20));
  change<<<1, 64>>>(values);
  double_all(values, 64);
  return verdict("two files", values, std::vector<int>(64, 42));
}
