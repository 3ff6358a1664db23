# Sets the variables that start with _fatcc_ to what fatcc knows about the toolchain, for use with
# the compiler in _fatcc_compiler. _fatcc_failure is empty, or says what is missing.

get_filename_component(_fatcc_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_fatcc_prefix "${_fatcc_prefix}/../../.." ABSOLUTE)
set(_fatcc_failure "")
if(CMAKE_VERSION VERSION_LESS 3.19)
  set(_fatcc_failure "fatcc's packages need CMake 3.19 or later")
  return()
endif()

set(_fatcc_environment "")
if(GPU_TARGETS MATCHES "^sm_")
  set(HIP_PLATFORM nvidia)
endif()
foreach(_fatcc_name IN ITEMS ROCM_PATH HIP_PLATFORM)
  if(NOT "${${_fatcc_name}}" STREQUAL "")
    list(APPEND _fatcc_environment "${_fatcc_name}=${${_fatcc_name}}")
  endif()
endforeach()
execute_process(
  COMMAND "${CMAKE_COMMAND}" -E env ${_fatcc_environment}
          "${_fatcc_prefix}/bin/fatcc" cmake-facts "--compiler=${_fatcc_compiler}"
  OUTPUT_VARIABLE _fatcc_facts
  ERROR_VARIABLE _fatcc_errors
  RESULT_VARIABLE _fatcc_result)
if(_fatcc_result EQUAL 0)
  cmake_language(EVAL CODE "${_fatcc_facts}")
else()
  set(_fatcc_failure "${_fatcc_prefix}/bin/fatcc failed (${_fatcc_result}):\n${_fatcc_errors}")
endif()

# Adds the interface target `name` if it is not there yet. Its properties are then set, never
# appended to, so finding a package again changes nothing but what the user has changed.
macro(_fatcc_add_target name)
  if(NOT TARGET ${name})
    add_library(${name} INTERFACE IMPORTED)
  endif()
endmacro()

# Imports the runtime library under this name.
macro(_fatcc_add_runtime name)
  if(NOT TARGET ${name})
    if(_fatcc_runtime MATCHES "\\.a$")
      add_library(${name} STATIC IMPORTED)
    else()
      add_library(${name} SHARED IMPORTED)
    endif()
    set_target_properties(${name} PROPERTIES
      IMPORTED_LOCATION "${_fatcc_runtime}"
      INTERFACE_INCLUDE_DIRECTORIES "${_fatcc_include_folders}")
  endif()
endmacro()
