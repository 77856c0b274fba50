mpirr_library(rr USES mpirr_base PkgConfig::brotli PkgConfig::capnp)

# Only the header is needed: the source beside it holds the schema for reflection.
set(schema ${CMAKE_CURRENT_BINARY_DIR}/trace.capnp.h)
add_custom_command(OUTPUT ${schema} DEPENDS trace.capnp WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMAND ${CAPNP_COMPILER} compile -oc++:${CMAKE_CURRENT_BINARY_DIR} trace.capnp)
add_custom_target(mpirr_rr_schema DEPENDS ${schema})
add_dependencies(generated mpirr_rr_schema)
add_dependencies(mpirr_rr mpirr_rr_schema)
target_include_directories(mpirr_rr SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB shim_sources CONFIGURE_DEPENDS shim/*.cc)
add_library(mpirr_rr_shim MODULE ${shim_sources} ../base/x86.cc)
target_compile_options(mpirr_rr_shim PRIVATE -O2)
target_link_libraries(mpirr_rr_shim PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
mpirr_part(mpirr_rr_shim)

add_executable(mpirr-rr-stub stub/refusals.cc stub/stub.cc)
target_link_options(mpirr-rr-stub PRIVATE -static-libstdc++)  # It runs with the libraries of the rank.
mpirr_part(mpirr-rr-stub)
