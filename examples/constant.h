// Only this header's host code sets the constant. A compiler that forgets that between the header
// and the source makes the kernel read 0.
#pragma once
#include "check.h"

static __constant__ int factor;

inline void set_factor(int value) {
  CHECK(hipMemcpyToSymbol(HIP_SYMBOL(factor), &value, sizeof value));
}
