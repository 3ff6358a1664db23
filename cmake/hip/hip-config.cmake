# find_package(hip): hip::amdhip64, hip::host and hip::device, on the toolchain that fatcc finds.

if(NOT HIP_CXX_COMPILER)
  set(HIP_CXX_COMPILER "${CMAKE_CXX_COMPILER}")
endif()
set(_fatcc_compiler "${HIP_CXX_COMPILER}")
include("${CMAKE_CURRENT_LIST_DIR}/ask-fatcc.cmake")
if(_fatcc_failure)
  set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE "${_fatcc_failure}")
  set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
  return()
endif()

# Gives these options to the C++ sources of whatever links the target.
function(hip_add_interface_compile_flags target)
  list(JOIN ARGN " " words)
  set_property(TARGET ${target} APPEND PROPERTY
    INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:SHELL:${words}>")
endfunction()

# Likewise for links.
function(hip_add_interface_link_flags target)
  foreach(word IN LISTS ARGN)
    set_property(TARGET ${target} APPEND PROPERTY
      INTERFACE_LINK_LIBRARIES "$<$<LINK_LANGUAGE:CXX>:${word}>")
  endforeach()
endfunction()

# Neither list goes into the cache, where it would hide a later change of the other.
foreach(_fatcc_name IN ITEMS GPU_TARGETS AMDGPU_TARGETS CMAKE_HIP_ARCHITECTURES _fatcc_gpus)
  if(${_fatcc_name})
    set(GPU_TARGETS "${${_fatcc_name}}")
    break()
  endif()
endforeach()
string(REGEX REPLACE "[, ]+" ";" _fatcc_targets "${GPU_TARGETS}")
list(TRANSFORM _fatcc_targets PREPEND "--offload-arch=")
set(AMDGPU_TARGETS "${GPU_TARGETS}")
set(GPU_BUILD_TARGETS "${GPU_TARGETS}")

_fatcc_add_runtime(hip::amdhip64)
_fatcc_add_target(hip::host)
_fatcc_add_target(hip::device)
set_target_properties(hip::host PROPERTIES
  INTERFACE_COMPILE_DEFINITIONS "${_fatcc_definitions}"
  INTERFACE_LINK_LIBRARIES "hip::amdhip64;${_fatcc_support_libraries}")

set(_fatcc_options ${_fatcc_device_options} ${_fatcc_targets})
set(HIP_CLANG_SUPPORTS_PARALLEL_JOBS ${_fatcc_takes_parallel_jobs})
if(NOT DEFINED HIP_CLANG_NUM_PARALLEL_JOBS OR (_fatcc_jobs_are_default AND HIP_CLANG_NUM_PARALLEL_JOBS EQUAL 1))
  set(HIP_CLANG_NUM_PARALLEL_JOBS 1)
  set(_fatcc_jobs_are_default TRUE)
elseif(HIP_CLANG_SUPPORTS_PARALLEL_JOBS OR CMAKE_CXX_COMPILER_LAUNCHER MATCHES "fatcc$")
  list(APPEND _fatcc_options "-parallel-jobs=${HIP_CLANG_NUM_PARALLEL_JOBS}")
elseif(HIP_CLANG_NUM_PARALLEL_JOBS GREATER 1 AND NOT ${CMAKE_FIND_PACKAGE_NAME}_FIND_QUIETLY)
  message(STATUS "HIP_CLANG_NUM_PARALLEL_JOBS needs fatcc as the C++ compiler or as its launcher")
endif()
list(TRANSFORM _fatcc_options REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:\\0>")
list(PREPEND _fatcc_options "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-x ${_fatcc_language}>")
# Beside the language HIP, what a compiler such as g++ gets is host code.
if(CMAKE_HIP_COMPILER_LOADED AND NOT _fatcc_compiles_hip)
  set(_fatcc_options "")
endif()
set_target_properties(hip::device PROPERTIES
  INTERFACE_COMPILE_OPTIONS "${_fatcc_options}"
  INTERFACE_LINK_LIBRARIES hip::host)
if(_fatcc_compiles_hip)
  hip_add_interface_link_flags(hip::device ${_fatcc_link_options} ${_fatcc_targets})
endif()
if(HIP_CLANG_SUPPORTS_PARALLEL_JOBS AND NOT _fatcc_jobs_are_default)
  hip_add_interface_link_flags(hip::device "-parallel-jobs=${HIP_CLANG_NUM_PARALLEL_JOBS}")
endif()

# Keeps the C++ sources of all targets in and below this folder from being taken for HIP.
function(_fatcc_keep_cxx folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  set_property(TARGET ${targets} APPEND PROPERTY COMPILE_DEFINITIONS HIP_COMPILE_CXX_AS_HIP=0)
  get_directory_property(below DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(subfolder IN LISTS below)
    _fatcc_keep_cxx("${subfolder}")
  endforeach()
endfunction()

# Like hipcc, fatcc takes all C++ for HIP. Here only hip::device makes it so. The variable serves
# the project's checks; its targets may be in other folders, or may overwrite that.
if(CMAKE_CXX_COMPILER MATCHES "/fatcc$" AND NOT CMAKE_CXX_FLAGS MATCHES "HIP_COMPILE_CXX_AS_HIP")
  string(APPEND CMAKE_CXX_FLAGS " -DHIP_COMPILE_CXX_AS_HIP=0")
  cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _fatcc_keep_cxx "${CMAKE_SOURCE_DIR}")
endif()

foreach(_fatcc_name IN ITEMS hip HIP)
  set(${_fatcc_name}_VERSION "${_fatcc_version}")
  set(${_fatcc_name}_INCLUDE_DIR "${_fatcc_hip_root}/include")
  set(${_fatcc_name}_INCLUDE_DIRS "${_fatcc_include_folders}")
  get_filename_component(${_fatcc_name}_LIB_INSTALL_DIR "${_fatcc_runtime}" DIRECTORY)
  set(${_fatcc_name}_BIN_INSTALL_DIR "${_fatcc_prefix}/libexec/fatcc")
  set(${_fatcc_name}_HIPCC_EXECUTABLE "${_fatcc_prefix}/libexec/fatcc/hipcc")
  set(${_fatcc_name}_HIPCONFIG_EXECUTABLE "${_fatcc_prefix}/libexec/fatcc/hipconfig")
  set(${_fatcc_name}_LIBRARIES hip::host hip::device)
  set(${_fatcc_name}_LIBRARY hip::host hip::device)
endforeach()
set(HIP_PLATFORM "${_fatcc_platform}")
set(HIP_COMPILER clang)
set(HIP_RUNTIME "${_fatcc_runtime_name}")
set(ROCM_PATH "${_fatcc_rocm_root}")
set(HIP_CLANG_ROOT "${_fatcc_clang_root}")
set(HIP_CLANG_INCLUDE_PATH "${_fatcc_clang_headers}")
set(CLANGRT_BUILTINS "${_fatcc_support_libraries}")
set(HIP_CXX_COMPILER_VERSION_OUTPUT "${_fatcc_clang_banner}")
if(_fatcc_clang_banner MATCHES "clang version [^ ]+ \\(([^ \n]+) ([^ \n]+) ([^ \n)]+)")
  set(HIP_CLANG_REPO "${CMAKE_MATCH_1}")
  set(HIP_CLANG_BRANCH "${CMAKE_MATCH_2}")
  set(HIP_CLANG_PATCH_LEVEL "${CMAKE_MATCH_3}")
endif()
find_path(HSA_HEADER hsa/hsa.h HINTS "${_fatcc_rocm_root}/include")
