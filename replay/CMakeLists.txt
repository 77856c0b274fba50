mpirr_library(replay USES mpirr_recording)
