mpirr_library(launcher USES mpirr_journal_control mpirr_pmi_proxy mpirr_recording mpirr_rr mpirr_symbols)

add_library(mpirr_isolation MODULE preload/ioctls.cc preload/isolation.cc preload/pmix.cc preload/sockets.cc
            preload/waiting.cc)
target_compile_options(mpirr_isolation PRIVATE -O2 -fno-exceptions -U_FORTIFY_SOURCE)
target_link_libraries(mpirr_isolation PRIVATE ${CMAKE_DL_LIBS} -Wl,--as-needed)
mpirr_part(mpirr_isolation)

add_executable(mpirr-list-fabrics probes/list_fabrics.cc)
target_include_directories(mpirr-list-fabrics SYSTEM PRIVATE ${fabric_INCLUDE_DIRS})
target_link_libraries(mpirr-list-fabrics PRIVATE ${CMAKE_DL_LIBS})
mpirr_part(mpirr-list-fabrics)
