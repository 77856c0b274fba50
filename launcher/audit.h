// Looks for memory that another process or a device can write behind the engine's back, and says so at once.
// Under rr that is any such memory. Under the journal it is only what the program has mapped itself.
#pragma once

#include <chrono>
#include <map>
#include <string>

#include "launcher/rank_process.h"
#include "recording/shared_mappings.h"

namespace mpirr::launcher {

class Audit {
 public:
  explicit Audit(const Plan& plan) : plan_(plan) {}

  // Call it often; it looks ever more rarely.
  void look(const RankProcess& rank);

  // After the rank's end, and rr's.
  void conclude(recording::RankEnd& end);

 private:
  using Clock = std::chrono::steady_clock;
  struct Suspect {
    Clock::time_point first_seen;
    Clock::time_point next_search;
  };

  void suspect(const recording::SharedMappings& mappings);
  void search_other_processes(const recording::SharedMappings& wanted);
  void report(const std::string& path, const std::string& finding);

  const Plan& plan_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_look_;
  std::map<recording::SharedMapping, Suspect> suspects_;
  std::map<std::string, std::string> findings_;  // By path.
};

}  // namespace mpirr::launcher
