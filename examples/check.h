// What the examples share: they stop at the first failed call, and report whether they were right.
#pragma once
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                                                  \
  do {                                                               \
    if (hipError_t error = (call)) {                                 \
      std::printf("%s: %s\n", #call, hipGetErrorString(error));      \
      std::exit(2);                                                  \
    }                                                                \
  } while (0)

template <class T> T *to_gpu(const std::vector<T> &values) {
  T *copy;
  CHECK(hipMalloc((void **)&copy, values.size() * sizeof(T)));
  CHECK(hipMemcpy(copy, values.data(), values.size() * sizeof(T), hipMemcpyHostToDevice));
  return copy;
}

// The exit code of an example whose kernels should have left `expected` at `results`.
template <class T> int verdict(const char *name, const T *results, const std::vector<T> &expected) {
  std::vector<T> found(expected.size());
  CHECK(hipGetLastError());
  CHECK(hipMemcpy(found.data(), results, found.size() * sizeof(T), hipMemcpyDeviceToHost));
  std::printf("%s: %s\n", name, found == expected ? "right" : "WRONG");
  return found != expected;
}
