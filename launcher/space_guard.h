// Watches the space that a rank's rr trace takes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "launcher/plan.h"

namespace mpirr::launcher {

inline constexpr std::string_view kFullDiskNote = "its rr trace ends early, to leave the job room on the disk";

class SpaceGuard {
 public:
  explicit SpaceGuard(const Plan& plan) : plan_(plan) {}

  // Why the job must end now, while rr can still write what it holds. A full disk is no reason: that is only said.
  std::optional<std::string> reason_to_stop();

  // Whether the trace could pass its limit in a moment, so that it needs a look every few milliseconds.
  bool is_tight() const;

 private:
  const Plan& plan_;
  uint64_t file_limit_ = file_size_limit();
  bool has_told_of_disk_ = false;
};

}  // namespace mpirr::launcher
