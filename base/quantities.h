// Durations and sizes, read as people type them and written as people read them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace mpirr {

// "90", "90s", "500ms", "1.5h", "1h30m", or a batch system's "MM:SS", "HH:MM:SS" and "D-HH:MM:SS". Never zero.
std::chrono::milliseconds parse_duration(std::string_view text);

// "4096", "2G", "2GiB", "1.5 gb". Every unit is a power of 1024, as in batch systems. Never zero.
uint64_t parse_size(std::string_view text);

std::string format_duration(std::chrono::nanoseconds duration);
std::string format_size(uint64_t bytes);
// "1 run", "2 runs".
std::string format_count(uint64_t number, std::string_view noun);

// The wall clock, in nanoseconds since 1970.
int64_t wall_clock_ns();

}  // namespace mpirr
