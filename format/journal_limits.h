// How far a journal can be replayed, as far as it tells without being read through.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "format/journal_reader.h"

namespace mpirr::format {

// The start of the note that a rank leaves at a call that cannot be replayed.
inline constexpr std::string_view kReplayStopNote = "a replay with --engine calls will stop at ";

// The note of a rank whose job has run otherwise under rr than it would without.
inline constexpr std::string_view kUnsharedWindowNote =
    "under rr, MPI_Win_allocate_shared gave each rank a window of its own, so a fault among ranks that share one "
    "cannot "
    "show; record with --engine calls";

// rr 5.6 to 5.9 fail the opening of a GPU's device files.
inline constexpr std::string_view kNoGpuNote =
    "under rr the program finds no GPU; to let it use one, record with --engine calls or order";

inline bool has_unshared_window(const JournalReader& journal) {
  return std::ranges::count(journal.notes(), kUnsharedWindowNote) > 0;
}

// Why a replay from the journal stops before the rank's end, if it does.
inline std::optional<std::string> early_stop(const JournalReader& journal) {
  for (const std::string& note : journal.notes()) {
    if (note.starts_with(kReplayStopNote))
      return "its call journal stops a replay at " + note.substr(kReplayStopNote.size());
  }
  const auto incomplete = journal.incomplete();
  if (!incomplete) return std::nullopt;
  return fmt::format("its call journal ends at call {}, because {}", incomplete->from_call, incomplete->reason);
}

}  // namespace mpirr::format
