/* Calls all of hiprtc's functions as AMD's header declares them. It prints only what is wrong. */
#include <hip/hiprtc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) \
  if (!(condition)) printf("line %d: %s\n%s\n", __LINE__, #condition, log_text), exit(1)

static __thread char log_text[1 << 16];
static const char *TARGET = "--offload-arch=gfx90a";

static hiprtcResult compile(hiprtcProgram program, const char *first, const char *second) {
  const char *options[] = {first, second};
  size_t size;
  hiprtcResult status = hiprtcCompileProgram(program, !!first + !!second, options);
  CHECK(!hiprtcGetProgramLogSize(program, &size) && !hiprtcGetProgramLog(program, log_text));
  log_text[size] = 0;
  return status;
}

static hiprtcProgram create(const char *source) {
  hiprtcProgram program;
  CHECK(!hiprtcCreateProgram(&program, source, NULL, 0, NULL, NULL));
  return program;
}

static int is_lowered(hiprtcProgram program, const char *expression, const char *expected) {
  const char *name;
  return !hiprtcGetLoweredName(program, expression, &name) && !strcmp(name, expected);
}

static void headers_and_names(void) {
  const char *source =
      "#include \"a/first.h\"\n#include <../../../escape.h>\n"
      "#include <type_traits>\n#include <cstdint>\n#include <hip/hip_runtime.h>\n"
      "template <class T> struct Box {}; __constant__ int limit;\n"
      "namespace n { template <class T, int N> __global__ void k(uint64_t *p) {\n"
      "  static_assert(std::is_class<T>::value && sizeof(std::int8_t) == 1 && INT_MAX == 2147483647, \"\");\n"
      "  *p = N + FIRST + ESCAPED + limit; } }\n#warning mind this";
  const char *names[] = {"a/first.h", "second.h", "../../../escape.h"};
  const char *texts[] = {"#include \"../second.h\"", "#define FIRST 1", "#define ESCAPED 2"};
  for (int round = 0; round < 2; round++) {
    hiprtcProgram program;
    char code[1 << 16];
    size_t size;
    CHECK(!hiprtcCreateProgram(&program, source, "my.cu", 3, texts, names));
    for (int repeat = 0; repeat < 2; repeat++) CHECK(!hiprtcAddNameExpression(program, "n::k<Box<Box<int>>, 3>"));
    CHECK(!hiprtcAddNameExpression(program, "&limit"));
    CHECK(!compile(program, "--gpu-architecture=gfx90a:xnack-", NULL) && strstr(log_text, "my.cu:10:2: warning: mind this"));
    CHECK(is_lowered(program, "n::k<Box<Box<int>>, 3>", "_ZN1n1kI3BoxIS1_IiEELi3EEEvPy"));
    CHECK(is_lowered(program, "&limit", "limit") && !is_lowered(program, "other", ""));
    CHECK(!hiprtcGetCodeSize(program, &size) && size < sizeof code && !hiprtcGetCode(program, code));
    CHECK(!memcmp(code, "\177ELF", 4) && hiprtcGetBitcodeSize(program, &size) == HIPRTC_ERROR_INVALID_PROGRAM);
    CHECK(!hiprtcDestroyProgram(&program));
    CHECK(hiprtcDestroyProgram(&program) == HIPRTC_ERROR_INVALID_PROGRAM && hiprtcGetCodeSize(program, &size) == 4);
  }
}

static void failures(void) {
  hiprtcProgram program = create("__global__ void k() { nonsense; }");
  int major, minor;
  CHECK(compile(program, TARGET, NULL) == HIPRTC_ERROR_COMPILATION && strstr(log_text, "nonsense"));
  CHECK(compile(program, TARGET, "--no-such") == HIPRTC_ERROR_COMPILATION && strstr(log_text, "--no-such"));
  CHECK(compile(program, NULL, NULL) == HIPRTC_ERROR_COMPILATION && strstr(log_text, "--offload-arch"));
  CHECK(hiprtcCreateProgram(NULL, "x", NULL, 0, NULL, NULL) == 4 && hiprtcCreateProgram(&program, "", NULL, 0, NULL, NULL) == 3);
  CHECK(hiprtcCreateProgram(&program, "x", NULL, -1, NULL, NULL) == 3 && hiprtcCreateProgram(&program, "x", NULL, 1, NULL, NULL) == 3);
  CHECK(hiprtcCompileProgram(NULL, 0, NULL) == 4 && hiprtcDestroyProgram(NULL) == 3 && hiprtcLinkDestroy(NULL) == 3);
  CHECK(!hiprtcVersion(&major, &minor) && major == 9 && !strcmp(hiprtcGetErrorString(6), "HIPRTC_ERROR_COMPILATION"));
}

static void linking(void) {
  static char bitcode[1 << 20];
  hiprtcProgram program = create("__device__ float f(float); template <int> __global__ void k(float *p) { *p = f(*p); }");
  hiprtcProgram library = create("__device__ float f(float x) { return sinf(x); }");
  hiprtcLinkState state;
  hiprtcJIT_option options[] = {10000, 10001};
  void *values[] = {&TARGET, (void *)1}, *code;
  size_t size;
  CHECK(!hiprtcAddNameExpression(program, "k<1>") && !compile(program, TARGET, "-fgpu-rdc") && !compile(library, TARGET, "-fgpu-rdc"));
  CHECK(is_lowered(program, "k<1>", "_Z1kILi1EEvPf") && !hiprtcLinkCreate(2, options, values, &state));
  CHECK(!hiprtcGetBitcodeSize(program, &size) && !hiprtcGetBitcode(program, bitcode));
  CHECK(hiprtcLinkAddData(state, 0, bitcode, size, "k", 0, NULL, NULL) == 3 && !hiprtcLinkAddData(state, 100, bitcode, size, "k", 0, NULL, NULL));
  CHECK(hiprtcLinkComplete(state, &code, &size) == HIPRTC_ERROR_LINKING && hiprtcLinkAddFile(state, 100, "absent", 0, NULL, NULL) == 2);
  FILE *file = fopen("library.bc", "wb");
  CHECK(file && !hiprtcGetBitcodeSize(library, &size) && !hiprtcGetBitcode(library, bitcode) && fwrite(bitcode, size, 1, file) && !fclose(file));
  CHECK(!hiprtcLinkAddFile(state, 100, "library.bc", 0, NULL, NULL) && !hiprtcLinkComplete(state, &code, &size));
  file = fopen("linked.co", "wb");
  CHECK(file && fwrite(code, size, 1, file) && !fclose(file) && !hiprtcLinkDestroy(state) && hiprtcLinkDestroy(state) == 3);
}

static void *compile_some(void *seed) {
  for (long i = 0; i < 3; i++) {
    char option[32];
    hiprtcProgram program = create("__global__ void k(long *p) { *p = NUMBER; }");
    sprintf(option, "-DNUMBER=%ld", (long)seed * 10 + i);
    CHECK(!compile(program, TARGET, option) && compile(program, TARGET, "-DNUMBER=") && !hiprtcDestroyProgram(&program));
  }
  return NULL;
}

static void threads_forks_and_signals(void) {
  pthread_t threads[2];
  int status;
  struct sigaction action;
  for (long i = 0; i < 2; i++) pthread_create(&threads[i], NULL, compile_some, (void *)i);
  usleep(20000);
  pid_t child = fork();
  if (!child) compile_some((void *)2), _exit(0);
  CHECK(waitpid(child, &status, 0) == child && !status);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  signal(SIGCHLD, SIG_IGN);
  compile_some((void *)3);
  for (int number = 1; number < 32; number++)
    CHECK(!sigaction(number, NULL, &action) && (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN));
}

int main(int argc, char **argv) {
  char line[4096];
  alarm(300);
  headers_and_names();
  if (argc == 1) failures(), linking(), threads_forks_and_signals();
  CHECK(freopen("/proc/self/maps", "r", stdin));
  while (fgets(line, sizeof line, stdin)) CHECK(!strstr(line, "LLVM"));
}
