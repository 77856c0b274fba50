// What a keeper's caller may add to the watch over a rank. A rerun does, since its ranks end when all are ready to.
#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "launcher/rank_process.h"
#include "recording/manifest.h"

namespace mpirr::launcher {

class Escort {
 public:
  virtual ~Escort() = default;

  // Returns the part of the rank's standard output that is to be shown and kept. It is called on another thread.
  virtual std::string_view pass_output(std::string_view piece) = 0;

  // Several times a second, until it returns true, which has the rank ended.
  virtual bool look(const RankProcess& rank) = 0;

  // After that, once the stacks are saved. Returns how long the rank's processes have to end by themselves.
  virtual std::chrono::milliseconds halt(const RankProcess& rank) = 0;

  // The rank has ended and its output has been passed, but its recording is still open.
  virtual void note_end(recording::RankEnd& end) = 0;
};

}  // namespace mpirr::launcher
