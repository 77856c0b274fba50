#include "launcher/space_guard.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/quantities.h"
#include "format/layout.h"
#include "launcher/notices.h"
#include "rr/events.h"

namespace mpirr::launcher {
namespace {

// For what rr has buffered, and what comes between two looks.
constexpr uint64_t kFileLimitMargin = 64 << 20;

}  // namespace

bool SpaceGuard::is_tight() const { return plan_.recorder && file_limit_ / 2 < kFileLimitMargin; }

std::optional<std::string> SpaceGuard::reason_to_stop() {
  if (!plan_.recorder) return std::nullopt;
  const fs::path trace = plan_.rank_directory / format::kTraceName;
  const rr::Shortage shortage = rr::shortage_of(trace);
  if (shortage == rr::Shortage::Disk && !std::exchange(has_told_of_disk_, true)) {
    say_once(plan_, fmt::format("rank {}: {}", plan_.placement.rank, kFullDiskNote));
  }
  const std::optional<uint64_t> max_size = plan_.request.max_size;
  if (!max_size && file_limit_ == UINT64_MAX) return std::nullopt;

  const uint64_t data = size_or_zero(trace / "data");
  const uint64_t events = size_or_zero(trace / "events");
  if (shortage == rr::Shortage::FileLimit ||
      std::max(data, events) > file_limit_ - std::min(file_limit_ / 2, kFileLimitMargin)) {
    return fmt::format("its trace nears ulimit -f ({})", format_size(file_limit_));
  }
  const auto size_of = [&](std::string_view name) { return size_or_zero(plan_.rank_directory / name); };
  const uint64_t others = size_of(format::kJournalName) + size_of(format::kDataName) + size_of(format::kInputsName) +
                          size_of(format::kStdoutName);
  if (max_size && data + events + others > *max_size) {
    return fmt::format("its recording has reached --max-size {}", format_size(*max_size));
  }
  return std::nullopt;
}

}  // namespace mpirr::launcher
