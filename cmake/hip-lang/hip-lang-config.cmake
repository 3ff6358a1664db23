# What enable_language(HIP) loads: the runtime that targets in that language link.

set(_fatcc_compiler "${CMAKE_HIP_COMPILER}")
include("${CMAKE_CURRENT_LIST_DIR}/../hip/ask-fatcc.cmake")
if(_fatcc_failure)
  set(hip-lang_NOT_FOUND_MESSAGE "${_fatcc_failure}")
  set(hip-lang_FOUND FALSE)
  return()
endif()

_fatcc_add_runtime(hip-lang::amdhip64)
_fatcc_add_target(hip-lang::host)
_fatcc_add_target(hip-lang::device)
set_target_properties(hip-lang::host PROPERTIES
  INTERFACE_COMPILE_DEFINITIONS "$<$<COMPILE_LANGUAGE:HIP>:__HIP_ROCclr__=1>"
  INTERFACE_LINK_LIBRARIES "hip-lang::amdhip64;${_fatcc_support_libraries}")
list(TRANSFORM _fatcc_device_options REPLACE ".+" "$<$<COMPILE_LANGUAGE:HIP>:\\0>")
list(TRANSFORM _fatcc_link_options REPLACE ".+" "$<$<LINK_LANGUAGE:HIP>:\\0>")
set_target_properties(hip-lang::device PROPERTIES
  INTERFACE_COMPILE_OPTIONS "${_fatcc_device_options}"
  INTERFACE_LINK_OPTIONS "${_fatcc_link_options}"
  INTERFACE_LINK_LIBRARIES hip-lang::host)
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)

# GPU_TARGETS comes before the architectures that CMake has guessed, but not before the user's.
get_property(_fatcc_origin CACHE CMAKE_HIP_ARCHITECTURES PROPERTY HELPSTRING)
if(_fatcc_origin STREQUAL "HIP architectures" AND CMAKE_HIP_ARCHITECTURES STREQUAL "$CACHE{CMAKE_HIP_ARCHITECTURES}")
  foreach(_fatcc_name IN ITEMS GPU_TARGETS AMDGPU_TARGETS)
    if(${_fatcc_name})
      string(REGEX REPLACE "[, ]+" ";" CMAKE_HIP_ARCHITECTURES "${${_fatcc_name}}")
      break()
    endif()
  endforeach()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/../hip/keep-debug.cmake")

# The project's own find_package(hip) then gets the same toolchain.
if(NOT hip_DIR)
  set(hip_DIR "${_fatcc_prefix}/lib/cmake/hip")
endif()
