cmake_minimum_required(VERSION 3.22)
project(mpirr VERSION 0.1.0 DESCRIPTION "Record and replay for MPI ranks" LANGUAGES C CXX)

option(MPIRR_WERROR "Treat compiler warnings as errors" OFF)
option(MPIRR_TESTS "Build the tests" OFF)

include(cmake/Conventions.cmake)
include(cmake/Dependencies.cmake)

foreach(folder base format recording symbols pmi_proxy rr journal launcher replay analysis rerun hunt debugger pack
               doctor cli benchmarks packaging)
  add_subdirectory(${folder})
endforeach()

if(MPIRR_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
