// The journal's own time, which no program sees.
#pragma once

#include <cstdint>
#include <ctime>

namespace mpirr::journal {

// Past our interposer.
uint64_t read_clock_ns(clockid_t clock);

// Makes this moment the journal's start, and returns it as Unix time.
uint64_t start_journal_clock();

// Nanoseconds since then. Never 0, and never less than this thread was last told.
uint64_t now_ns();

}  // namespace mpirr::journal
