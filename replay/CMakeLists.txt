mpirr_library(replay USES mpirr_pmi_proxy mpirr_recording mpirr_rr)
