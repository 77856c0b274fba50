mpirr_library(hunt USES mpirr_analysis)
