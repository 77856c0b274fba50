mpirr_library(analysis USES mpirr_symbols Boost::headers)
