mpirr_library(symbols USES mpirr_recording PkgConfig::dw)
