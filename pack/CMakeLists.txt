mpirr_library(pack USES mpirr_analysis mpirr_rr PkgConfig::archive PkgConfig::zstd)
