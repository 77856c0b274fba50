mpirr_library(format USES mpirr_base PkgConfig::xxhash Boost::headers)
