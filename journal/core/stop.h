// How a replayed rank speaks, and how it stops for good. Callers are outside the program.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "journal/reports.h"

namespace mpirr::journal {

// A call of the replayed program. The default stands for "after the last one".
struct Place {
  uint64_t call = 0;
  const char* function = nullptr;
  const void* site = nullptr;
};

// Tells the supervisor, and returns the report in words.
std::string send_report(StopReason reason, std::string_view text, const Place& place);

// Exits as the recorded rank did at a recorded end, with 0 for kNeedsPeer, and else with 125. Of several threads, the
// first one wins. It may be called in a signal handler.
[[noreturn]] void stop_replay(StopReason reason, std::string_view text, const Place& place = {});

// Whether a thread is in stop_replay().
bool is_stopping();

void warn_replay(std::string_view text, const Place& place = {});

// The rank does something else than it did, and the replay can go on. Each is counted, and the first is reported.
void note_difference(std::string_view text, const Place& place = {});

// True once for each topic.
bool is_news(std::string_view topic);
// Whether is_news() has been given the topic.
bool is_known(std::string_view topic);

}  // namespace mpirr::journal
