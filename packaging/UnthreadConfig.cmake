# find_package(Unthread) gives these targets, and unthread_add_test().
#
#   Unthread::Command  the `unthread` executable
#   Unthread::Header   unthread.h alone; the program still runs on glibc's threads
#   Unthread::Shared   the header and libunthread.so, in place of Threads::Threads
#   Unthread::Static   the header and libunthread.a

if(CMAKE_VERSION VERSION_LESS 3.13)
  set(Unthread_FOUND FALSE)
  set(Unthread_NOT_FOUND_MESSAGE "Unthread needs CMake 3.13 or later")
  return()
endif()

if(NOT TARGET Unthread::Command)
  # The real path, since /lib may be a link to /usr/lib.
  get_filename_component(_unthread_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_unthread_prefix "${_unthread_prefix}/../../.." ABSOLUTE)

  add_executable(Unthread::Command IMPORTED)
  set_target_properties(Unthread::Command PROPERTIES
    IMPORTED_LOCATION "${_unthread_prefix}/bin/unthread")

  add_library(Unthread::Header INTERFACE IMPORTED)
  set_target_properties(Unthread::Header PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_unthread_prefix}/include")

  # The link options keep the library in a program that only uses std::thread,
  # and so names none of its symbols.
  add_library(Unthread::Shared SHARED IMPORTED)
  set_target_properties(Unthread::Shared PROPERTIES
    IMPORTED_LOCATION "${_unthread_prefix}/lib/libunthread.so.0"
    IMPORTED_SONAME libunthread.so.0
    INTERFACE_LINK_LIBRARIES Unthread::Header
    INTERFACE_LINK_OPTIONS "LINKER:--no-as-needed")

  add_library(Unthread::Static STATIC IMPORTED)
  set_target_properties(Unthread::Static PROPERTIES
    IMPORTED_LOCATION "${_unthread_prefix}/lib/libunthread.a"
    INTERFACE_LINK_LIBRARIES Unthread::Header
    INTERFACE_LINK_OPTIONS "LINKER:--undefined=unthread_yield")

  unset(_unthread_prefix)
endif()

# unthread_add_test(NAME <name> COMMAND <target or program> [<argument>...]
#                   [EXPLORE] [SCHEDULES <count>] [TIME <duration>] [SEEDS <file>]
#                   [OPTIONS <option>...] [WORKING_DIRECTORY <directory>])
function(unthread_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 arg
    "EXPLORE" "NAME;SCHEDULES;TIME;SEEDS;WORKING_DIRECTORY" "COMMAND;OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "unthread_add_test: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT DEFINED arg_NAME OR NOT DEFINED arg_COMMAND)
    message(FATAL_ERROR "unthread_add_test needs NAME and COMMAND")
  endif()

  list(GET arg_COMMAND 0 program)
  if(TARGET "${program}")
    list(REMOVE_AT arg_COMMAND 0)
    list(INSERT arg_COMMAND 0 "$<TARGET_FILE:${program}>")
  endif()

  set(search fuzz)
  if(arg_EXPLORE)
    set(search explore)
  endif()
  if(DEFINED arg_SCHEDULES)
    list(APPEND search -n "${arg_SCHEDULES}")
  endif()
  if(DEFINED arg_TIME)
    list(APPEND search --time "${arg_TIME}")
  endif()
  if(DEFINED arg_SEEDS)
    get_filename_component(seeds "${arg_SEEDS}" ABSOLUTE)
    list(APPEND search --seeds "${seeds}")
  endif()
  # An absolute path makes the replay command work from any directory.
  if(NOT arg_OPTIONS MATCHES "(^|;)--out(=|;)")
    list(APPEND search --out "${CMAKE_CURRENT_BINARY_DIR}/unthread-out/${arg_NAME}")
  endif()
  if(NOT DEFINED arg_WORKING_DIRECTORY)
    set(arg_WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()

  add_test(NAME "${arg_NAME}"
    COMMAND Unthread::Command ${search} ${arg_OPTIONS} -- ${arg_COMMAND}
    WORKING_DIRECTORY "${arg_WORKING_DIRECTORY}")
  set_tests_properties("${arg_NAME}" PROPERTIES LABELS unthread)
endfunction()
