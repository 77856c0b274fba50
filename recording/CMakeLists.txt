mpirr_library(recording USES mpirr_base nlohmann_json::nlohmann_json PkgConfig::dw PkgConfig::xxhash)
