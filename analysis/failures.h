// Which ranks failed by themselves, and which of them failed first.
#pragma once

#include <string>
#include <vector>

#include "analysis/diagnosis.h"
#include "analysis/survey.h"

namespace mpirr::analysis {

struct Failure {
  // When a rank dies, its peers' MPI calls fail, often before its own supervisor has noticed; and hosts' clocks differ.
  // So failures are ordered by how they came about, and by time only among their like.
  enum class Suspicion {
    kOwnDoing,
    kFaultInMpi,  // More often a bad buffer than a lost peer.
    kErrorInMpi,
  };

  const RankSurvey* rank = nullptr;
  Cause cause = Cause::kExit;  // kExit is also one without MPI_Finalize, and kKilled a signal to this rank alone.
  std::string how;             // Completes "rank 3 ...", as in "crashed with SIGSEGV at solver.c:88".
  const symbols::SourceLocation* location = nullptr;  // Null if it is not known.
  const ThreadStack* crash = nullptr;
  Suspicion suspicion = Suspicion::kOwnDoing;
  int64_t time_ns = INT64_MAX;
  bool is_mpi_error = false;
};

// The first failure comes first. Those that only follow from the job's being ended from outside are left out.
std::vector<Failure> find_failures(const JobSurvey& job);

// It exited with status 0, having initialised MPI and not finalised it.
bool has_quit(const RankSurvey& rank);

}  // namespace mpirr::analysis
