// Whether this CPU can replay a trace. The recorded program chose its instructions for the CPU that it found.
#pragma once

#include <optional>
#include <string>

#include "rr/header.h"

namespace mpirr::rr {

// The header that a trace recorded here would have, as far as the CPU goes.
Header this_cpu();

// What is wrong, if anything: "this CPU lacks AVX-512F".
std::optional<std::string> cpu_misfit(const Header& recorded, const Header& here = this_cpu());

}  // namespace mpirr::rr
