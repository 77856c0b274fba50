// Whether this CPU can replay a trace. The recorded program chose its instructions for the CPU that it found.
#pragma once

#include <optional>
#include <string>

#include "rr/header.h"

namespace mpirr::rr {

// What is wrong, if anything: "this CPU lacks AVX-512F".
std::optional<std::string> cpu_misfit(const Header& recorded);

}  // namespace mpirr::rr
