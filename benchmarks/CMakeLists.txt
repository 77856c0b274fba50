# Built only when named: cmake --build build --target scale_benchmark
add_executable(scale_benchmark EXCLUDE_FROM_ALL scale.cc)
target_link_libraries(scale_benchmark PRIVATE mpirr_recording)
target_compile_definitions(scale_benchmark PRIVATE MPIRR_EXECUTABLE="$<TARGET_FILE:mpirr>")
add_dependencies(scale_benchmark mpirr)
