// The process that the launcher started. It stands in for the rank: it takes its signals, and ends as it did.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>

#include "base/ending.h"

namespace mpirr::launcher {

// Becomes the front, and ends as `keep` says, which runs in a child with a session of its own and all signals blocked.
// `from_front` gives one byte for each signal to pass on, and ends when the front does. `mask` is for the program.
// `launcher` is the parent, whose death counts as a kill, or 0.
[[noreturn]] void start_keeper(pid_t launcher, const std::function<Ending(int from_front, const sigset_t& mask)>& keep);

}  // namespace mpirr::launcher
