// Which ranks failed by themselves, and which of them failed first.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/survey.h"

namespace mpirr::analysis {

struct Failure {
  enum class Kind {
    kSignal,
    kKilled,  // Somebody signalled this rank alone.
    kAbort,
    kExit,  // With a status other than 0, or without MPI_Finalize.
  };

  const RankSurvey* rank = nullptr;
  Kind kind = Kind::kExit;
  std::string how;  // Completes "rank 3 ...", as in "crashed with SIGSEGV at solver.c:88".
  const symbols::SourceLocation* location = nullptr;  // Null if it is not known.
  const ThreadStack* crash = nullptr;
};

// The first failure comes first. Those that only follow from the job's being ended from outside are left out.
std::vector<Failure> find_failures(const JobSurvey& job);

// It exited with status 0, having initialised MPI and not finalised it.
bool has_quit(const RankSurvey& rank);

}  // namespace mpirr::analysis
