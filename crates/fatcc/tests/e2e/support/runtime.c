/* Stands in for the HIP runtime: saves each fat binary that is registered, as registered-N. */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct wrapper {
  uint32_t magic, version;
  const char *bundle;
};

static uint64_t length_of(const char *bundle) {
  uint64_t count, row[3], end = 0;
  if (memcmp(bundle, "CCOB", 4) == 0) {
    memcpy(&end, bundle + 8, 4);
    return end;
  }
  memcpy(&count, bundle + 24, 8);
  for (const char *at = bundle + 32; count--; at += sizeof row + row[2]) {
    memcpy(row, at, sizeof row);
    end = row[0] + row[1] > end ? row[0] + row[1] : end;
  }
  return end;
}

void *__hipRegisterFatBinary(struct wrapper *wrapper) {
  static int count;
  char name[32];
  snprintf(name, sizeof name, "registered-%d", count++);
  FILE *file = fopen(name, "wb");
  if (!file) return NULL;
  /* The new offload driver, which has other IDs, does not align its bundle. */
  int is_placed = (uintptr_t)wrapper->bundle % 4096 == 0 || memmem(wrapper->bundle, 128, "hip-amdgcn", 10);
  if (wrapper->magic == 0x48495046 && is_placed)
    fwrite(wrapper->bundle, 1, length_of(wrapper->bundle), file);
  fclose(file);
  return wrapper;
}

void __hipUnregisterFatBinary(void) {}
void __hipRegisterFunction(void) {}
void __hipRegisterVar(void) {}
void __hipRegisterManagedVar(void) {}
void __hipRegisterSurface(void) {}
void __hipRegisterTexture(void) {}
void __hipPopCallConfiguration(void) {}
void hipLaunchKernel(void) {}
