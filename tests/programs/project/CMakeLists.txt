# A user's project, whose tests pass, crash and hang. The programs are built already, and are given with -D.
cmake_minimum_required(VERSION 3.18)
project(user NONE)
find_package(mpirr 0.1 REQUIRED)
enable_testing()

add_executable(endings IMPORTED)
set_target_properties(endings PROPERTIES IMPORTED_LOCATION ${ENDINGS})
set(MPIEXEC_NUMPROC_FLAG -n)

mpirr_add_test(NAME passes RANKS 1 ENGINE calls COMMAND sh -c [[test "$1|$2|$#" = "|a;b|2"]] sh "" "a;b")
mpirr_add_test(NAME sound RANKS 3 ENGINE order CHECK COMMAND ${ERRORS} rivals)
mpirr_add_test(NAME unsound RANKS 3 ENGINE order CHECK COMMAND ${ERRORS} types)
mpirr_add_test(NAME crashes RANKS 2 ENGINE calls COMMAND endings segv)
mpirr_add_test(NAME "it/hangs" LAUNCHER ${MPIEXEC_EXECUTABLE} -n 2 ENGINE order TIMEOUT 2 COMMAND endings hang)
mpirr_add_test(NAME hunted RANKS 3 ENGINE order CHECK HUNT RUNS 2 COMMAND ${ERRORS} rivals)
mpirr_add_test(NAME racy RANKS 2 ENGINE calls HUNT 30 COMMAND ${RACY})
