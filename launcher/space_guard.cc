#include "launcher/space_guard.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/quantities.h"
#include "recording/layout.h"

namespace mpirr::launcher {
namespace {

// rr aborts if a write fails. So each rank of the node needs room for what rr has buffered, and for going on as it did
// since the last look, journal and all.
constexpr uint64_t kFreeSpaceMargin = 24 << 20;
constexpr uint64_t kGrowthMargin = 4;

// Asking a parallel file system for its free space involves all its servers, so it is done only now and then.
constexpr uint64_t kGrowthBetweenLooks = 1 << 20;
constexpr std::chrono::seconds kTimeBetweenLooks{10};

uint64_t size_or_zero(const fs::path& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  return error ? 0 : size;
}

}  // namespace

std::optional<std::string> SpaceGuard::reason_to_stop() {
  if (!plan_.recorder) return std::nullopt;
  const fs::path trace = plan_.rank_directory / recording::kTraceName;
  uint64_t size = size_or_zero(trace / "data") + size_or_zero(trace / "events");
  if (const auto limit = plan_.request.max_size) {
    size += size_or_zero(plan_.rank_directory / recording::kJournalName) +
            size_or_zero(plan_.rank_directory / recording::kStdoutName);
    if (size > *limit) return fmt::format("its recording has reached --max-size {}", format_size(*limit));
  }
  const auto now = std::chrono::steady_clock::now();
  if (size < size_at_last_look_ + kGrowthBetweenLooks && now < next_look_) return std::nullopt;
  const uint64_t growth = size - std::min(size, std::exchange(size_at_last_look_, size));
  next_look_ = now + kTimeBetweenLooks;
  std::error_code error;
  const uint64_t available = fs::space(trace, error).available;
  if (error || available > (kFreeSpaceMargin + kGrowthMargin * growth) * std::max(plan_.placement.local_size, 1))
    return std::nullopt;
  return fmt::format("the disk has only {} left", format_size(available));
}

}  // namespace mpirr::launcher
