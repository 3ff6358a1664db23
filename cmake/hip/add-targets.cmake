# The commands of FindHIP. Each HIP source gets a rule of its own, whose object joins the target.

cmake_policy(PUSH)
cmake_policy(VERSION 3.19...3.20)

# Adds folders that the HIP sources of later targets search for headers.
macro(hip_include_directories)
  foreach(_fatcc_folder IN ITEMS ${ARGN})
    list(APPEND HIP_HIPCC_INCLUDE_ARGS_USER "-I${_fatcc_folder}")
  endforeach()
endmacro()

# Forgets the flags that the project has set.
macro(hip_reset_flags)
  foreach(_fatcc_name IN ITEMS HIPCC CLANG NVCC)
    unset(HIP_${_fatcc_name}_FLAGS)
    foreach(_fatcc_kind IN LISTS CMAKE_CONFIGURATION_TYPES CMAKE_BUILD_TYPE
            ITEMS Debug MinSizeRel Release RelWithDebInfo)
      string(TOUPPER "${_fatcc_kind}" _fatcc_kind)
      unset(HIP_${_fatcc_name}_FLAGS_${_fatcc_kind})
    endforeach()
  endforeach()
endmacro()

# Appends the flags in the variables of `tool`, and the further arguments, to the list `result`.
# Among those arguments, a configuration's name in capitals starts the flags for that one.
function(_fatcc_add_flags result tool)
  set(kinds ${CMAKE_CONFIGURATION_TYPES} ${CMAKE_BUILD_TYPE} Debug MinSizeRel Release RelWithDebInfo)
  string(TOUPPER "${kinds}" kinds)
  list(REMOVE_DUPLICATES kinds)
  set(suffix "")
  foreach(word IN LISTS ARGN)
    if(word IN_LIST kinds)
      set(suffix "_${word}")
    else()
      list(APPEND HIP_${tool}_FLAGS${suffix} "${word}")
    endif()
  endforeach()
  foreach(kind IN ITEMS "" ${kinds})
    string(REGEX REPLACE "_$" "" name "HIP_${tool}_FLAGS_${kind}")
    list(JOIN ${name} " " line)
    separate_arguments(words UNIX_COMMAND "${line}")
    if(kind)
      list(TRANSFORM words REPLACE ">" "$<ANGLE-R>")
      list(TRANSFORM words REPLACE ".+" "$<$<CONFIG:${kind}>:\\0>")
    endif()
    list(APPEND ${result} ${words})
  endforeach()
  set(${result} "${${result}}" PARENT_SCOPE)
endfunction()

# Makes the rules. `objects` gets their outputs, and `sources` the files that they compile.
# `format` is always `OBJ`.
function(hip_prepare_target_commands target format objects sources)
  cmake_parse_arguments(arg
    "EXCLUDE_FROM_ALL;STATIC;SHARED;MODULE" "" "HIPCC_OPTIONS;CLANG_OPTIONS;NVCC_OPTIONS" ${ARGN})
  get_property(flags GLOBAL PROPERTY _fatcc_device_options)
  _fatcc_add_flags(flags HIPCC ${arg_HIPCC_OPTIONS})
  if(HIP_PLATFORM STREQUAL "nvidia")
    _fatcc_add_flags(flags NVCC ${arg_NVCC_OPTIONS})
  else()
    _fatcc_add_flags(flags CLANG ${arg_CLANG_OPTIONS})
  endif()
  set(folders "$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>")
  set(macros "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>")
  list(APPEND flags ${HIP_HIPCC_INCLUDE_ARGS_USER}
    "$<$<BOOL:${folders}>:-I$<JOIN:${folders},$<SEMICOLON>-I>>"
    "$<$<BOOL:${macros}>:-D$<JOIN:${macros},$<SEMICOLON>-D>>"
    "$<$<BOOL:$<TARGET_PROPERTY:${target},POSITION_INDEPENDENT_CODE>>:-fPIC>"
    "$<$<BOOL:${HIP_VERBOSE_BUILD}>:--hipcc-verbose=1>")

  set(made "")
  set(taken "")
  foreach(file IN LISTS arg_UNPARSED_ARGUMENTS)
    get_source_file_property(is_header "${file}" HEADER_FILE_ONLY)
    get_source_file_property(is_marked "${file}" HIP_SOURCE_PROPERTY_FORMAT)
    if(is_header OR NOT (is_marked OR file MATCHES "\\.(cu|hip)$"))
      continue()
    endif()
    get_filename_component(source "${file}" ABSOLUTE)
    get_filename_component(name "${file}" NAME)
    string(SHA1 place "${source}")
    string(SUBSTRING "${place}" 0 8 place)
    set(folder "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir/$<CONFIG>")
    set(object "${folder}/${name}-${place}.o")
    add_custom_command(
      OUTPUT "${object}"
      COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
      COMMAND "${HIP_HIPCC_EXECUTABLE}" ${flags} -MD -MF "${object}.d" -c -x hip "${source}" -o "${object}"
      DEPENDS "${source}"
      DEPFILE "${object}.d"
      COMMENT "Building HIP object for ${file}"
      COMMAND_EXPAND_LISTS VERBATIM)
    list(APPEND made "${object}")
    list(APPEND taken "${file}")
  endforeach()
  set(${objects} "${made}" PARENT_SCOPE)
  set(${sources} "${taken}" PARENT_SCOPE)
endfunction()

# Sets `result` to the arguments for add_executable or add_library that follow the target's name.
function(_fatcc_target_arguments result target)
  hip_prepare_target_commands(${target} OBJ objects taken ${ARGN})
  set(kinds EXCLUDE_FROM_ALL STATIC SHARED MODULE)
  cmake_parse_arguments(arg "${kinds}" "" "HIPCC_OPTIONS;CLANG_OPTIONS;NVCC_OPTIONS" ${ARGN})
  set(words "")
  foreach(kind IN LISTS kinds)
    if(arg_${kind})
      list(APPEND words ${kind})
    endif()
  endforeach()
  list(REMOVE_ITEM arg_UNPARSED_ARGUMENTS "" ${taken})
  set(${result} ${words} ${objects} ${arg_UNPARSED_ARGUMENTS} PARENT_SCOPE)
endfunction()

# Like add_executable. The program is linked by fatcc.
function(hip_add_executable target)
  _fatcc_target_arguments(words ${target} ${ARGN})
  add_executable(${target} ${words})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE HIP)
  if(NOT CMAKE_HIP_ARCHITECTURES)
    set_target_properties(${target} PROPERTIES HIP_ARCHITECTURES OFF)
  endif()
endfunction()

# Like add_library.
function(hip_add_library target)
  _fatcc_target_arguments(words ${target} ${ARGN})
  add_library(${target} ${words})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
  if(HIP_HOST_COMPILATION_CPP)
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
endfunction()

cmake_policy(POP)
