// Only this header's host code sets the constant. A careless precompiled header forgets that, and
// the kernel then reads 0.
#pragma once
#include "check.h"

static __constant__ int factor;

inline void set_factor(int value) {
  CHECK(hipMemcpyToSymbol(HIP_SYMBOL(factor), &value, sizeof value));
}
