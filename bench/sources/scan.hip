#include <hip/hip_runtime.h>
#include <hipcub/hipcub.hpp>

hipError_t scan_and_sort(void *scratch, size_t &bytes, int *keys, int *sums, int *sorted, int n) {
  if (hipError_t error = hipcub::DeviceScan::InclusiveSum(scratch, bytes, keys, sums, n)) return error;
  return hipcub::DeviceRadixSort::SortKeys(scratch, bytes, sums, sorted, n);
}
