#include "base/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/fd.h"

namespace mpirr {

// A job in the background would write over the shell's prompt.
Progress::Progress(std::string doing, uint64_t total)
    : doing_(std::move(doing)),
      total_(static_cast<double>(std::max<uint64_t>(total, 1))),
      is_watched_(tcgetpgrp(STDERR_FILENO) == getpgrp()) {
  advance(0);
}

void Progress::advance(uint64_t amount) {
  if (!is_watched_) return;
  done_ = std::min(done_ + static_cast<double>(amount), total_);
  const auto percent = static_cast<int>(100 * done_ / total_);
  if (std::exchange(shown_percent_, percent) == percent) return;
  write_all(STDERR_FILENO, fmt::format("\rmpirr: {}, {}%", doing_, percent));
}

void Progress::erase() {
  if (std::exchange(shown_percent_, -1) < 0) return;
  write_all(STDERR_FILENO, '\r' + std::string(std::size("mpirr: , 100%") - 1 + doing_.size(), ' ') + '\r');
}

}  // namespace mpirr
