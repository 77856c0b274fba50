// What each rank was waiting for when the job ended, and whether that could ever have come.
//
// Whatever is not known counts as able to go on: a rank outside MPI, a rank that was not recorded, a call whose peers
// the journal does not give. A deadlock is therefore never inferred from a gap.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "analysis/survey.h"
#include "analysis/unmatched.h"

namespace mpirr::analysis {

// One thing that a wait lacks.
struct Lack {
  const Wait* wait = nullptr;
  const OpenOperation* operation = nullptr;  // Null in MPI_Init.
  std::string absent;  // For a collective or MPI_Init, names the ranks that have not arrived, if any.
};

struct Waits {
  std::map<int, std::vector<Lack>> lacks;  // By rank.

  // All of these are sorted.
  std::set<int> stuck;  // Ranks whose waits can never be met.
  // Where that comes from: ranks that wait for each other; ranks that are waited for, but have left MPI for good;
  // and ranks that are alone in what they call.
  std::vector<std::vector<int>> cycles;
  std::set<int> gone;
  std::vector<int> out_of_step;
  std::set<int> awaited;  // Ranks that others wait for, and that do not themselves wait for any.
};

// The result points into `job`.
Waits analyse_waits(const JobSurvey& job, const Unmatched& unmatched, const std::map<uint64_t, Mismatch>& mismatches);

// It has finalised MPI, or is doing so, or has exited.
bool has_left(const RankSurvey& rank);

// It was inside MPI_Init, as its journal or its PMI exchange shows.
bool is_starting(const RankSurvey& rank);

}  // namespace mpirr::analysis
