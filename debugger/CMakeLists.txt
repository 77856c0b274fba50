mpirr_library(debugger USES mpirr_analysis mpirr_replay PkgConfig::capstone Boost::headers)
file(GLOB parts CONFIGURE_DEPENDS */*.cc)
target_sources(mpirr_debugger PRIVATE ${parts})

file(GLOB scripts CONFIGURE_DEPENDS gdb/*.py)
mpirr_data(gdb ${scripts})
