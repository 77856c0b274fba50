file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(mpirr ${sources})
target_link_libraries(mpirr PRIVATE CLI11::CLI11 mpirr_analysis mpirr_debugger mpirr_doctor mpirr_hunt mpirr_launcher
                      mpirr_pack mpirr_replay mpirr_rerun)
set_target_properties(mpirr PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS mpirr DESTINATION bin)
add_dependencies(product mpirr)
