// With this folder in CPATH, HIP 6.4 compiles with clang 22 and later, which have dropped what it needs.
#pragma clang system_header
#include_next <__clang_hip_libdevice_declares.h>

#if __clang_major__ >= 22 && !defined(__AMDGCN_WAVEFRONT_SIZE)
#if defined(__GFX8__) || defined(__GFX9__) || !defined(__HIP_DEVICE_COMPILE__)
#define __AMDGCN_WAVEFRONT_SIZE 64
#else
#define __AMDGCN_WAVEFRONT_SIZE 32
#endif
#if __clang_major__ >= 23
#undef __CLANG_HIP_LIBDEVICE_DECLARES_H__
#include "/usr/lib/llvm-21/lib/clang/21/include/__clang_hip_libdevice_declares.h"
#endif
#endif
