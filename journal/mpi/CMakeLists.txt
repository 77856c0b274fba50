# The entry points go into the journal library. The folders are built once for each ABI whose mpi.h is found.

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
set(entry_points ${CMAKE_CURRENT_BINARY_DIR}/entry_points.c)
set(descriptions ${CMAKE_CURRENT_BINARY_DIR}/descriptions.cc)
add_custom_command(
  OUTPUT ${entry_points} ${descriptions}
  COMMAND Python3::Interpreter -B generate.py functions.table ${CMAKE_CURRENT_BINARY_DIR}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/describe
  DEPENDS describe/generate.py describe/table.py describe/functions.table)
add_custom_target(mpirr_mpi_generated DEPENDS ${entry_points} ${descriptions})
add_dependencies(generated mpirr_mpi_generated)

add_library(mpirr_mpi_entry_points OBJECT ${entry_points})
mpirr_rank_code(mpirr_mpi_entry_points)
add_dependencies(mpirr_mpi_entry_points mpirr_mpi_generated)
target_sources(mpirr_journal PRIVATE dispatch.cc $<TARGET_OBJECTS:mpirr_mpi_entry_points>)

# Where an mpi.h may be: beside the compiler wrappers, wherever those point, and where pkg-config says.
set(candidates $ENV{I_MPI_ROOT}/include $ENV{MPICH_DIR}/include $ENV{MPI_HOME}/include)
foreach(wrapper mpicc mpicc_abi mpicc.mpich mpicc.openmpi)
  execute_process(COMMAND ${wrapper} -show OUTPUT_VARIABLE command ERROR_QUIET)
  string(REGEX MATCHALL " -I[^ \n]+" flags "${command}")
  list(TRANSFORM flags REPLACE "^ -I|\"" "")
  list(APPEND candidates ${flags})
endforeach()
foreach(package mpich ompi-c)
  pkg_get_variable(directory ${package} includedir)
  list(APPEND candidates ${directory})
endforeach()

# mpirr_abi_module(ABI MARK): libmpirr_ABI.so, if there is an mpi.h with a line that starts with MARK.
function(mpirr_abi_module abi mark)
  string(TOUPPER MPIRR_${abi}_INCLUDE_DIR setting)
  set(${setting} "" CACHE PATH "The directory of an mpi.h with the ${abi} ABI, or NONE; by default it is searched for")
  set(directories ${${setting}})
  if(NOT directories)
    set(directories ${candidates})
  endif()
  foreach(directory IN LISTS directories)
    if(EXISTS ${directory}/mpi.h AND NOT header_directory)
      file(STRINGS ${directory}/mpi.h marks REGEX "^${mark}")
      if(marks)
        set(header_directory ${directory})
      endif()
    endif()
  endforeach()
  if(NOT header_directory)
    message(STATUS "No mpi.h with the ${abi} ABI: such programs get no call journal. Set ${setting} to add it")
    return()
  endif()
  message(STATUS "Call journal for the ${abi} ABI: ${header_directory}/mpi.h")

  file(GLOB sources CONFIGURE_DEPENDS chaos/*.cc describe/*.cc modes/*.cc objects/*.cc)
  add_library(mpirr_${abi} MODULE ${sources} ${descriptions} ../../format/call_codec.cc
              ../../format/call_record.cc)
  mpirr_rank_library(mpirr_${abi})
  add_dependencies(mpirr_${abi} mpirr_mpi_generated)
  target_include_directories(mpirr_${abi} SYSTEM PRIVATE ${header_directory})
  # Arguments are read through their own types from an array of words.
  target_compile_options(mpirr_${abi} PRIVATE -fno-strict-aliasing -fopenmp-simd)
  # It is linked to no MPI library, so that it serves each one with this ABI. Calls are bound when first made.
  target_link_libraries(mpirr_${abi} PRIVATE mpirr_journal Boost::headers)
  target_link_options(mpirr_${abi} PRIVATE LINKER:-z,lazy)
  set_target_properties(mpirr_${abi} PROPERTIES UNITY_BUILD ON INSTALL_RPATH $ORIGIN)
endfunction()

mpirr_abi_module(mpich "#define MPICH_VERSION ")
mpirr_abi_module(openmpi "#define OPEN_MPI ")
mpirr_abi_module(standard "#ifdef MPI_ABI$")  # As in MPICH 4.3 and later.
if(TARGET mpirr_standard)
  target_compile_definitions(mpirr_standard PRIVATE MPI_ABI)
endif()
if(NOT TARGET mpirr_mpich AND NOT TARGET mpirr_openmpi)
  message(FATAL_ERROR "No mpi.h was found. Install MPICH's or Open MPI's headers, or put mpicc on PATH")
endif()
