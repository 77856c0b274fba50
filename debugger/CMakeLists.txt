mpirr_library(debugger USES mpirr_analysis mpirr_replay PkgConfig::capstone)

file(GLOB scripts CONFIGURE_DEPENDS gdb/*.py)
mpirr_data(gdb ${scripts})
