# find_package(hiprtc): hiprtc::hiprtc, which is fatcc's library with AMD's header.

set(_fatcc_compiler "")
include("${CMAKE_CURRENT_LIST_DIR}/../hip/ask-fatcc.cmake")
if(_fatcc_failure)
  set(hiprtc_NOT_FOUND_MESSAGE "${_fatcc_failure}")
  set(hiprtc_FOUND FALSE)
  return()
endif()

set(hiprtc_INCLUDE_DIR "${_fatcc_hip_root}/include")
set(hiprtc_LIB_INSTALL_DIR "${_fatcc_prefix}/lib/fatcc")
set(hiprtc_BIN_INSTALL_DIR "${_fatcc_prefix}/bin")
if(NOT TARGET hiprtc::hiprtc)
  add_library(hiprtc::hiprtc SHARED IMPORTED)
  set_target_properties(hiprtc::hiprtc PROPERTIES
    IMPORTED_LOCATION "${hiprtc_LIB_INSTALL_DIR}/libhiprtc.so"
    IMPORTED_SONAME libhiprtc.so.6
    INTERFACE_INCLUDE_DIRECTORIES "${hiprtc_INCLUDE_DIR}"
    INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__=1)
endif()
