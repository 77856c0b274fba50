// Hides rr::kSwitchSignal and its handler. A thread that is in there seems to stand where the signal met it, as one
// does that the kernel has preempted.
#pragma once

#include <functional>
#include <memory>
#include <set>

#include "debugger/machines/machine.h"

namespace mpirr::debugger {

// `turning_points` are rr::turning_points().
std::unique_ptr<Machine> hide_switches(std::unique_ptr<Machine> machine,
                                       std::function<std::set<Address>()> turning_points);

}  // namespace mpirr::debugger
