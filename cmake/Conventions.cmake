# How every folder is built. The build tree has the same shape as an installation (bin/mpirr and lib/mpirr/), so
# that mpirr finds its parts in one way, relative to itself.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release or RelWithDebInfo" FORCE)
endif()

string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")  # Quicker to build.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Most of the time of both the compiler and clang-tidy goes into headers, which a unity build reads once per target.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each target as one translation unit")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# Designated initialisers that leave the other members at their defaults are this project's named arguments.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${MPIRR_WERROR}>:-Werror>)
# GCC 12 sees an overlap in "literal" + std::string (its bug 105329).
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict)
endif()
include_directories(${PROJECT_SOURCE_DIR})

set(MPIRR_PARTS_DIR lib/mpirr)

# Everything that is installed, without the tests.
add_custom_target(product)
# Of that, what lies in lib/mpirr.
add_custom_target(parts)
add_dependencies(product parts)

# The generated sources alone, which is all that the linters need built.
add_custom_target(generated)

# mpirr_library(NAME [USES targets...]): the static library mpirr_NAME, from every source in this folder.
function(mpirr_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" USES)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_library(mpirr_${name} STATIC ${sources})
  target_link_libraries(mpirr_${name} PUBLIC ${ARG_USES})
endfunction()

# mpirr_part(TARGET): a loadable library or helper program that mpirr finds in lib/mpirr.
function(mpirr_part target)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${MPIRR_PARTS_DIR}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${MPIRR_PARTS_DIR})
  install(TARGETS ${target} DESTINATION ${MPIRR_PARTS_DIR})
  add_dependencies(parts ${target})
endfunction()

# mpirr_data(SUBDIRECTORY FILES...): files that mpirr finds in lib/mpirr/SUBDIRECTORY.
function(mpirr_data subdirectory)
  foreach(path IN LISTS ARGN)
    get_filename_component(name ${path} NAME)
    configure_file(${path} ${PROJECT_BINARY_DIR}/${MPIRR_PARTS_DIR}/${subdirectory}/${name} COPYONLY)
  endforeach()
  install(FILES ${ARGN} DESTINATION ${MPIRR_PARTS_DIR}/${subdirectory})
endfunction()
