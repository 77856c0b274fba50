mpirr_library(launcher USES mpirr_pmi_proxy mpirr_recording mpirr_rr)

add_library(mpirr_isolation MODULE preload/isolation.cc preload/waiting.cc)
target_compile_options(mpirr_isolation PRIVATE -O2 -fno-exceptions -U_FORTIFY_SOURCE)
target_link_libraries(mpirr_isolation PRIVATE ${CMAKE_DL_LIBS} -Wl,--as-needed)
mpirr_part(mpirr_isolation)
