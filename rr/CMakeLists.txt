mpirr_library(rr USES mpirr_base PkgConfig::brotli PkgConfig::capnp)

add_library(mpirr_rr_shim MODULE shim/compression.cc shim/preemption.cc shim/room.cc shim/shim.cc)
target_compile_options(mpirr_rr_shim PRIVATE -O2)
target_link_libraries(mpirr_rr_shim PRIVATE ${CMAKE_DL_LIBS})
mpirr_part(mpirr_rr_shim)

add_executable(mpirr-rr-stub stub/refusals.cc stub/stub.cc)
mpirr_part(mpirr-rr-stub)
