mpirr_library(base USES fmt::fmt)
target_compile_definitions(mpirr_base PRIVATE MPIRR_VERSION="${PROJECT_VERSION}" MPIRR_PARTS_DIR="${MPIRR_PARTS_DIR}")
