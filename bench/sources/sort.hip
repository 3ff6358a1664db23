#include <hip/hip_runtime.h>
#include <rocprim/rocprim.hpp>

hipError_t sort_and_sum(void *scratch, size_t &bytes, int *keys, int *sorted, int *sum, size_t n) {
  if (hipError_t error = rocprim::radix_sort_keys(scratch, bytes, keys, sorted, n)) return error;
  return rocprim::reduce(scratch, bytes, sorted, sum, n);
}
