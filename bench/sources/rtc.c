/* rtc FIRST COUNT STEP THREADS
   Each thread compiles COUNT kernels, numbered from FIRST by STEP. Prints the seconds that took,
   the resident kilobytes after a tenth of them and at the end, and the seconds after the first. */
#include <hip/hiprtc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long first, count, step, early_memory;

static double first_done;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static long resident(void) {
  long pages = 0;
  FILE *file = fopen("/proc/self/statm", "r");
  if (!file || fscanf(file, "%*d %ld", &pages) != 1) exit(1);
  fclose(file);
  return pages * 4;
}

static void *compile(void *thread) {
  for (long i = 0; i < count; i++) {
    char source[256];
    const char *target = "--offload-arch=gfx90a";
    hiprtcProgram program;
    sprintf(source,
            "extern \"C\" __global__ void saxpy(int n, float a, float *x, float *y) {"
            "  int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) y[i] += a * x[i] + %ld; }",
            first + ((long)thread * count + i) * step);
    if (hiprtcCreateProgram(&program, source, "k.cu", 0, NULL, NULL) ||
        hiprtcCompileProgram(program, 1, &target) || hiprtcDestroyProgram(&program))
      exit(1);
    if (!thread && !i) first_done = now();
    if (!thread && i == count / 10) early_memory = resident();
  }
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t threads[8];
  first = atol(argv[1]), count = atol(argv[2]), step = atol(argv[3]);
  long thread_count = atol(argv[4]);
  double start = now();
  for (long i = 0; i < thread_count; i++) pthread_create(&threads[i], NULL, compile, (void *)i);
  for (long i = 0; i < thread_count; i++) pthread_join(threads[i], NULL);
  double end = now();
  printf("%f %ld %ld %f", end - start, early_memory, resident(), end - first_done);
}
