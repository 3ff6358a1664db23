# Like hipcc, fatcc adds -O3 to a command without -O. A macro keeps it from that in Debug builds.

# Gives the macro to this language's commands, for all targets in and below the folder.
function(_fatcc_mark_debug language folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  set_property(TARGET ${targets} APPEND PROPERTY
    COMPILE_DEFINITIONS "$<$<AND:$<CONFIG:Debug>,$<COMPILE_LANGUAGE:${language}>>:FATCC_CMAKE_DEBUG>")
  set_property(TARGET ${targets} APPEND PROPERTY
    LINK_OPTIONS "$<$<AND:$<CONFIG:Debug>,$<LINK_LANGUAGE:${language}>>:-DFATCC_CMAKE_DEBUG>")
  get_directory_property(below DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(subfolder IN LISTS below)
    _fatcc_mark_debug(${language} "${subfolder}")
  endforeach()
endfunction()

get_filename_component(_fatcc_program "${CMAKE_CXX_COMPILER}" REALPATH)
if(_fatcc_program MATCHES "/fatcc$")
  cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _fatcc_mark_debug CXX "${CMAKE_SOURCE_DIR}")
endif()
get_filename_component(_fatcc_program "${CMAKE_HIP_COMPILER}" REALPATH)
if(_fatcc_program MATCHES "/fatcc$")
  cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _fatcc_mark_debug HIP "${CMAKE_SOURCE_DIR}")
endif()
