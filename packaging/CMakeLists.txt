# What is installed beside the program, and the packages: cpack --config build/CPackConfig.cmake

configure_file(mpirr.1.in mpirr.1 @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/mpirr.1 DESTINATION share/man/man1)
configure_file(mpirr.lua.in ${PROJECT_VERSION}.lua @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${PROJECT_VERSION}.lua DESTINATION share/modulefiles/mpirr)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME mpirr)
install(FILES ../LICENSE DESTINATION share/doc/mpirr RENAME copyright)
install(FILES ../README.md DESTINATION share/doc/mpirr)
install(DIRECTORY ../docs ../examples DESTINATION share/doc/mpirr)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(mpirrConfigVersion.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(FILES mpirrConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/mpirrConfigVersion.cmake DESTINATION lib/cmake/mpirr)
install(PROGRAMS run-test DESTINATION lib/cmake/mpirr)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_CONTACT "the mpirr authors")
set(CPACK_PACKAGE_VENDOR "the mpirr authors")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_FILE_NAME mpirr-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Records the ranks of an MPI job, and replays or debugs any one of them alone.")
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# No MPI is a dependency: mpirr works with whichever the program brings.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gdb, rr (>= 5.6)")
include(CPack)
