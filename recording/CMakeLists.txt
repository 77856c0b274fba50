mpirr_library(recording USES mpirr_format nlohmann_json::nlohmann_json)
