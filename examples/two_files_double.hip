#include "check.h"

// The other file has a kernel of the same name.
static __global__ void change(int *values) { values[threadIdx.x] *= 2; }

void double_all(int *values, int count) { change<<<1, count>>>(values); }
