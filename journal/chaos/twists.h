// A recorded rank's side of format/chaos.h: which twists are due, how long they may take, and their record.
// Nothing here takes a lock of its own, and all of it is for a thread that is outside the program.
#pragma once

#include <optional>
#include <string_view>

#include "format/chaos.h"
#include "journal/core/export.h"

namespace mpirr::journal::chaos {

using format::Twist;
using format::TwistSite;

// Null unless the rank is recorded with chaos. The rest needs it.
MPIRR_API extern const format::Chaos* orders;

// Throws mpirr::Error.
void read_orders(const std::string& rank_directory);

MPIRR_API uint64_t turn_at(TwistSite site);
MPIRR_API void end_turn_at(TwistSite site);

MPIRR_API uint64_t now_us();
// How long this twist may hold up the rank. Nothing if the time for its like is used up.
MPIRR_API std::optional<uint32_t> patience_for(const Twist& twist);
MPIRR_API void charge(const Twist& twist, uint64_t time_us);
MPIRR_API void nap(uint64_t time_us);

// Adds a twist that was made to the journal, by default at the site of this thread's call. `subject` is a function's
// name or the like, and `detail` completes it, as in "takes rank 5's message before rank 2's".
MPIRR_API void note(Twist twist, std::string_view subject, std::string_view detail = {}, const void* site = nullptr,
                    const uintptr_t* stack = nullptr);

// Makes the twist, if it is due.
MPIRR_API void pause_if_due(Twist::Kind kind, TwistSite site, uint64_t turn, std::string_view subject);

}  // namespace mpirr::journal::chaos
