// What a signal's record needs to know of the POSIX timer that sent it. Async-signal-safe.
#pragma once

#include <csignal>

namespace mpirr::journal {

bool is_for_one_thread(const siginfo_t& info);

// A timer has another id in a replay, and its value may be a pointer. So the record has its place among the program's
// timers, by which a replay finds its own.
void replace_timer_by_ordinal(siginfo_t& info);
void replace_ordinal_by_timer(siginfo_t& info);

}  // namespace mpirr::journal
