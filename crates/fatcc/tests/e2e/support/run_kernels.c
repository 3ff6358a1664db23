/* Runs each named kernel of a SPIR-V module or device binary on 64 work-items in one group, and
   prints the first number that it writes. A kernel takes that output, and an image of sevens. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <string.h>

#define CHECK(call) \
  if ((call), status != CL_SUCCESS) return fprintf(stderr, "%s: %d\n", #call, status), 1

int main(int argc, char **argv) {
  static unsigned char code[1 << 22];
  const unsigned char *start = code;
  if (!freopen(argv[1], "rb", stdin)) return 1;
  size_t length = fread(code, 1, sizeof code, stdin), items = 64;
  cl_int status, pixels[64];
  cl_platform_id platform;
  cl_device_id device;
  cl_context context;
  cl_program program;
  cl_command_queue queue;
  cl_mem image, output;
  cl_kernel kernel;
  cl_image_format format = {CL_RGBA, CL_SIGNED_INT32};
  cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 4, .image_height = 4};
  for (int i = 0; i < 64; i++) pixels[i] = 7;

  CHECK(status = clGetPlatformIDs(1, &platform, NULL));
  CHECK(status = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  CHECK(context = clCreateContext(NULL, 1, &device, NULL, NULL, &status));
  CHECK(queue = clCreateCommandQueueWithProperties(context, device, NULL, &status));
  CHECK(image = clCreateImage(context, CL_MEM_COPY_HOST_PTR, &format, &shape, pixels, &status));
  CHECK(program = strstr(argv[1], ".spv")
                      ? clCreateProgramWithIL(context, code, length, &status)
                      : clCreateProgramWithBinary(context, 1, &device, &length, &start, NULL, &status));
  CHECK(status = clBuildProgram(program, 1, &device, "", NULL, NULL));
  for (int i = 2; i < argc; i++) {
    cl_int result = 0;
    CHECK(output = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof result, &result, &status));
    CHECK(kernel = clCreateKernel(program, argv[i], &status));
    CHECK(status = clSetKernelArg(kernel, 0, sizeof output, &output));
    CHECK(status = clSetKernelArg(kernel, 1, sizeof image, &image));
    CHECK(status = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL));
    CHECK(status = clEnqueueReadBuffer(queue, output, CL_TRUE, 0, sizeof result, &result, 0, NULL, NULL));
    printf("%d ", result);
  }
}
