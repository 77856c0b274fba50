# What find_package(mpirr) provides: the program mpirr::mpirr, and
#
#   mpirr_add_test(NAME name {RANKS n | LAUNCHER words...} COMMAND program [arguments...]
#                  [TIMEOUT seconds] [ENGINE rr|calls|order] [WORKING_DIRECTORY directory] [CHECK] [HUNT RUNS n])
#
# which is add_test with every rank recorded. A test that fails or hangs prints `mpirr why`, and leaves that text and
# its recording in mpirr-recordings/ under the current binary directory. RANKS takes the launcher from FindMPI.
# With CHECK, a test also fails if `mpirr check` finds an error in a run that passed.
# With HUNT, it is `mpirr hunt` that runs the job, up to so many times, and the test fails if that finds a failure.

if(CMAKE_VERSION VERSION_LESS 3.18)
  set(mpirr_FOUND FALSE)
  set(mpirr_NOT_FOUND_MESSAGE "mpirr_add_test needs CMake 3.18")
  return()
endif()
cmake_policy(VERSION 3.18...3.25)

if(NOT TARGET mpirr::mpirr)
  # By the real path, since /lib is a link to /usr/lib.
  get_filename_component(_mpirr_here "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_mpirr_program "${_mpirr_here}/../../../bin/mpirr" ABSOLUTE)
  add_executable(mpirr::mpirr IMPORTED)
  set_target_properties(mpirr::mpirr PROPERTIES IMPORTED_LOCATION "${_mpirr_program}")
  unset(_mpirr_here)
  unset(_mpirr_program)
endif()

function(mpirr_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 ARG "CHECK;HUNT" "NAME;RANKS;RUNS;TIMEOUT;ENGINE;WORKING_DIRECTORY" "LAUNCHER;COMMAND")
  if(ARG_HUNT AND NOT DEFINED ARG_RUNS AND ARG_UNPARSED_ARGUMENTS MATCHES "^[0-9]+$")  # As in HUNT 20.
    set(ARG_RUNS ${ARG_UNPARSED_ARGUMENTS})
    unset(ARG_UNPARSED_ARGUMENTS)
  endif()
  if(NOT DEFINED ARG_NAME OR NOT DEFINED ARG_COMMAND OR DEFINED ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Write: mpirr_add_test(NAME name RANKS n COMMAND program arguments...)")
  endif()
  if(NOT DEFINED ARG_LAUNCHER)
    if(NOT ARG_RANKS OR NOT MPIEXEC_EXECUTABLE)
      message(FATAL_ERROR "mpirr_add_test(${ARG_NAME}) needs LAUNCHER, or else RANKS after find_package(MPI)")
    endif()
    set(ARG_LAUNCHER "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} ${ARG_RANKS} ${MPIEXEC_PREFLAGS})
  endif()
  if(ARG_HUNT AND NOT DEFINED ARG_RUNS)
    set(ARG_RUNS 20)
  endif()
  if(DEFINED ARG_RUNS AND NOT (ARG_HUNT AND ARG_RUNS MATCHES "^[1-9][0-9]*$"))
    message(FATAL_ERROR "mpirr_add_test(${ARG_NAME}): write HUNT RUNS and a whole number above 0")
  endif()
  set(timeout_option --timeout ${ARG_TIMEOUT})
  if(NOT DEFINED ARG_TIMEOUT)
    set(ARG_TIMEOUT 600)
    set(timeout_option --timeout ${ARG_TIMEOUT})
    if(ARG_HUNT)
      set(timeout_option "")  # It takes one from the runs that pass.
    endif()
  elseif(NOT ARG_TIMEOUT MATCHES "^[1-9][0-9]*$")
    message(FATAL_ERROR "mpirr_add_test(${ARG_NAME}): TIMEOUT is a whole number of seconds, not '${ARG_TIMEOUT}'")
  endif()
  if(NOT DEFINED ARG_WORKING_DIRECTORY)
    set(ARG_WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()

  set(file_name "${ARG_NAME}")
  if(NOT file_name MATCHES "^[A-Za-z0-9_][A-Za-z0-9_.-]*$")
    string(MD5 hash "${ARG_NAME}")
    string(SUBSTRING ${hash} 0 8 hash)
    string(MAKE_C_IDENTIFIER "${ARG_NAME}_${hash}" file_name)
  endif()
  set(recording "${CMAKE_CURRENT_BINARY_DIR}/mpirr-recordings/${file_name}")

  set(mpirr "$<TARGET_FILE:mpirr::mpirr>")
  set(runner "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/run-test" "${mpirr}" "${recording}" ${ARG_CHECK})
  set(runs 1)
  if(ARG_HUNT)
    list(APPEND runner "${mpirr}" hunt --runs ${ARG_RUNS})
    math(EXPR runs "${ARG_RUNS} + 70")  # It explains a find by further ones.
  endif()
  set(recorder "${mpirr}" record -o "${recording}" ${timeout_option})
  if(DEFINED ARG_ENGINE)
    list(APPEND recorder --engine ${ARG_ENGINE})
  endif()
  list(APPEND recorder --)

  # Each word is quoted by itself, since expanding a list would drop the empty ones and split others.
  set(words "")
  list(GET ARG_COMMAND 0 program)
  foreach(word IN LISTS runner ARG_LAUNCHER recorder ARG_COMMAND)
    if(previous STREQUAL "--" AND word STREQUAL program AND TARGET "${word}")
      set(word "$<TARGET_FILE:${word}>")
    endif()
    string(APPEND words " [====[${word}]====]")
    set(previous "${word}")
  endforeach()
  cmake_language(EVAL CODE
    "add_test(NAME \"\${ARG_NAME}\" WORKING_DIRECTORY \"\${ARG_WORKING_DIRECTORY}\" COMMAND ${words})")

  # CTest's own kill would leave no time to close the recording and explain it.
  math(EXPR limit "${runs} * ${ARG_TIMEOUT} + 120")
  set_tests_properties("${ARG_NAME}" PROPERTIES TIMEOUT ${limit})
endfunction()
