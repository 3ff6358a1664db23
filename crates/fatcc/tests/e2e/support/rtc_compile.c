/* rtc_compile SOURCE OUTPUT [OPTION | =NAME_EXPRESSION]...
   Compiles through whichever libhiprtc is loaded, and prints the log and the lowered names. */
#include <hip/hiprtc.h>
#include <stdio.h>

int main(int argc, char **argv) {
  static char source[1 << 16], buffer[1 << 22];
  const char *options[64], *name;
  int count = 0;
  size_t size;
  hiprtcProgram program;
  if (!freopen(argv[1], "r", stdin) || !fread(source, 1, sizeof source - 1, stdin)) return 1;
  hiprtcCreateProgram(&program, source, argv[1], 0, NULL, NULL);
  for (int i = 3; i < argc; i++) {
    if (argv[i][0] == '=') hiprtcAddNameExpression(program, argv[i] + 1);
    else options[count++] = argv[i];
  }
  hiprtcResult status = hiprtcCompileProgram(program, count, options);
  hiprtcGetProgramLog(program, buffer);
  fputs(buffer, stderr);
  for (int i = 3; i < argc; i++)
    if (argv[i][0] == '=' && !hiprtcGetLoweredName(program, argv[i] + 1, &name)) puts(name);
  hiprtcGetCodeSize(program, &size);
  hiprtcGetCode(program, buffer);
  FILE *output = fopen(argv[2], "wb");
  if (!output) return 1;
  fwrite(buffer, 1, size, output);
  return fclose(output) ? 1 : status;
}
