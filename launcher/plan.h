// All that is decided before a rank starts: where it is recorded, by which engine, and under which settings.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/process.h"
#include "launcher/libraries.h"
#include "launcher/placement.h"
#include "launcher/request.h"
#include "rr/recorder.h"

namespace mpirr::launcher {

struct Plan {
  RecordRequest request;
  Placement placement;
  bool isolated = false;                 // The job's ranks use sockets only. This holds for unrecorded ones too.
  fs::path job_directory;                // As the user would type it.
  fs::path rank_directory;               // Exists. Empty if this rank is not recorded.
  std::optional<rr::Recorder> recorder;  // If it runs under rr.
  std::vector<std::string> recorder_flags;
  Launch command;
  std::map<std::string, std::string> settings;
  std::string protocol;   // As in recording::RankStart.
  fs::path directory;     // The program's working directory.
  bool terminal = false;  // Its standard output is to be one.

  recording::Engine engine() const {
    if (recorder) return recording::Engine::Rr;
    return request.keeps_data() ? recording::Engine::Calls : recording::Engine::Order;
  }
  bool records_all_ranks() const { return !request.ranks || std::ssize(*request.ranks) == placement.size; }
  bool is_recorded() const { return !rank_directory.empty(); }
  // rr has its own way, and its libraries would not be there in a replay of the journal.
  bool keeps_addresses() const { return is_recorded() && !isolated && request.fixes_addresses; }
};

// The parts of make_plan() that a rerun needs too. All but the first look at `plan.command`, and change its
// environment.
std::string protocol_of(const Environment& environment, bool has_pmi);
// Returns the user's settings that had to give way.
std::vector<std::string> isolate(Plan& plan, bool has_pmi, const LinkedLibraries& libraries);
void make_room_for_sanitizer(Plan& plan, const LinkedLibraries& libraries);

// Refuses before it creates anything, where it can. The lowest recorded rank tells the user what was decided.
Plan make_plan(const RecordRequest& request, const Placement& placement, Environment environment, bool has_pmi);

}  // namespace mpirr::launcher
