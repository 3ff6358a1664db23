# find_package(HIP) as a module: hip_add_executable, hip_add_library and their variables.

set(_fatcc_compiler "")
include("${CMAKE_CURRENT_LIST_DIR}/ask-fatcc.cmake")
if(CMAKE_VERSION VERSION_LESS 3.20)
  set(_fatcc_failure "fatcc's FindHIP needs CMake 3.20 or later")
endif()

if(NOT _fatcc_failure)
  set(HIP_ROOT_DIR "${_fatcc_hip_root}")
  set(HIP_PLATFORM "${_fatcc_platform}")
  set(HIP_RUNTIME "${_fatcc_runtime_name}")
  set(HIP_COMPILER clang)
  set(HIP_CLANG_PATH "${_fatcc_clang_root}/bin")
  set(HIP_VERSION "${_fatcc_version}")
  set(HIP_VERSION_STRING "${_fatcc_version}")
  string(REGEX MATCH "^([0-9]*)\\.?([0-9]*)\\.?(.*)" _fatcc_match "${_fatcc_version}")
  set(HIP_VERSION_MAJOR "${CMAKE_MATCH_1}")
  set(HIP_VERSION_MINOR "${CMAKE_MATCH_2}")
  set(HIP_VERSION_PATCH "${CMAKE_MATCH_3}")
endif()
set(HIP_HIPCC_EXECUTABLE "${_fatcc_prefix}/libexec/fatcc/hipcc" CACHE FILEPATH "The compiler of HIP sources")
set(HIP_HIPCONFIG_EXECUTABLE "${_fatcc_prefix}/libexec/fatcc/hipconfig" CACHE FILEPATH "Describes the toolchain")
option(HIP_HOST_COMPILATION_CPP "Link libraries as C++, and not as C" ON)
option(HIP_VERBOSE_BUILD "Print the commands for HIP sources" OFF)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(HIP
  REQUIRED_VARS HIP_RUNTIME HIP_HIPCC_EXECUTABLE VERSION_VAR HIP_VERSION REASON_FAILURE_MESSAGE "${_fatcc_failure}")

# The linker language HIP, for projects that have not enabled CMake's own.
if(NOT CMAKE_HIP_COMPILER_LOADED)
  foreach(_fatcc_name IN ITEMS
      CMAKE_@_ARCHIVE_CREATE CMAKE_@_ARCHIVE_APPEND CMAKE_@_ARCHIVE_FINISH CMAKE_SHARED_LIBRARY_SONAME_@_FLAG
      CMAKE_SHARED_LIBRARY_CREATE_@_FLAGS CMAKE_SHARED_LIBRARY_@_FLAGS CMAKE_EXE_EXPORTS_@_FLAG
      CMAKE_SHARED_LIBRARY_RUNTIME_@_FLAG CMAKE_SHARED_LIBRARY_RUNTIME_@_FLAG_SEP
      CMAKE_EXECUTABLE_RUNTIME_@_FLAG CMAKE_EXECUTABLE_RUNTIME_@_FLAG_SEP
      CMAKE_SHARED_LIBRARY_LINK_STATIC_@_FLAGS CMAKE_SHARED_LIBRARY_LINK_DYNAMIC_@_FLAGS
      CMAKE_@_LINKER_WRAPPER_FLAG CMAKE_@_LINKER_WRAPPER_FLAG_SEP)
    string(REPLACE @ CXX _fatcc_from ${_fatcc_name})
    string(REPLACE @ HIP _fatcc_to ${_fatcc_name})
    if(DEFINED ${_fatcc_from})
      set(${_fatcc_to} "${${_fatcc_from}}")
    endif()
  endforeach()
  set(_fatcc_link "\"${HIP_HIPCC_EXECUTABLE}\" <LINK_FLAGS> <OBJECTS> -o <TARGET> <LINK_LIBRARIES>")
  set(CMAKE_HIP_LINK_EXECUTABLE "${_fatcc_link} <FLAGS>")
  set(CMAKE_HIP_CREATE_SHARED_LIBRARY "${_fatcc_link} -shared <SONAME_FLAG><TARGET_SONAME>")
  set(CMAKE_HIP_CREATE_SHARED_MODULE "${CMAKE_HIP_CREATE_SHARED_LIBRARY}")
endif()
set_property(GLOBAL PROPERTY _fatcc_device_options "${_fatcc_device_options}")

include("${CMAKE_CURRENT_LIST_DIR}/add-targets.cmake")
