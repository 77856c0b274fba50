// Watches the space that a rank's recording takes.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "launcher/plan.h"

namespace mpirr::launcher {

class SpaceGuard {
 public:
  explicit SpaceGuard(const Plan& plan) : plan_(plan) {}

  // Why an rr trace must end now, while rr can still write what it holds. Call it often.
  std::optional<std::string> reason_to_stop();

 private:
  const Plan& plan_;
  uint64_t size_at_last_look_ = 0;
  std::chrono::steady_clock::time_point next_look_;
};

}  // namespace mpirr::launcher
