// What a rank's journal says of the way that it is to go in a rerun: how it ends, and how long it may stand still.
#pragma once

#include <chrono>
#include <optional>

#include "format/call_record.h"
#include "format/journal_reader.h"
#include "journal/reports.h"
#include "recording/recording.h"

namespace mpirr::rerun {

struct RecordedEnd {
  RecordedEnd(const recording::RecordedRank& rank, const format::JournalReader& journal);

  bool is_own = false;  // It exited, crashed or aborted, as against being killed.
  bool has_finalized = false;
  std::optional<format::CallRecord> call;  // One that it never finished.
  uint64_t waiting_threads = 0;            // In such calls, but for polls and queries.
  int64_t time_ns = 0;                     // On the wall clock.
  std::chrono::nanoseconds tail{};         // From its last finished call to then.
};

// The call that a rank which stands still is to finish next.
struct DueCall {
  std::optional<format::CallRecord> call;  // Nothing if only its end is left.
  bool is_open = false;                    // The rank is inside it.
  int64_t time_ns = 0;                     // When it finished, on the recording's wall clock.
  std::chrono::nanoseconds took{};         // If it is open, since its start; else since the call before.
};

DueCall find_due_call(const format::JournalReader& journal, const RecordedEnd& end,
                      const journal::ReplayProgress& progress);

// When that call began, on the recording's wall clock.
int64_t recorded_time_of(const format::JournalReader& journal, uint64_t call);

}  // namespace mpirr::rerun
