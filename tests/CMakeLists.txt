find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cc)
add_executable(unit_tests ${sources})
# The code under test is optimised; optimising the tests themselves would only lengthen the build.
target_compile_options(unit_tests PRIVATE -O0)
target_link_libraries(unit_tests PRIVATE GTest::gmock_main rapidcheck mpirr_analysis mpirr_debugger mpirr_hunt
                      mpirr_launcher mpirr_pack mpirr_replay mpirr_rerun)

# scripts/fuzz builds these, with clang. The target only shows them to the linter.
file(GLOB sources CONFIGURE_DEPENDS fuzz/*.cc)
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(fuzz_targets PRIVATE mpirr_recording)

add_test(NAME unit COMMAND unit_tests)
set_tests_properties(unit PROPERTIES TIMEOUT 300)
