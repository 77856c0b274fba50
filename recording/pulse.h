// How a reader on another host tells a rank that is still being recorded from one whose keeper was killed.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/files.h"

namespace mpirr::recording {

enum class Phase : char { Over = '-', Running = 'r', Closing = 'c' };

// While one lives, a file in the rank's directory holds a recent time. Until the closing, the file also holds the
// space for that, in case the disk fills up.
class Pulse {
 public:
  explicit Pulse(const fs::path& rank_directory);
  ~Pulse();

  void begin_closing();

 private:
  void beat();

  fs::path path_;
  Fd file_;
  std::mutex mutex_;
  Phase phase_ = Phase::Running;
  std::jthread thread_;
};

Phase read_pulse(const fs::path& rank_directory);

}  // namespace mpirr::recording
