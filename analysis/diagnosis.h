// What ended a job, and which ranks to look at: the answer of `mpirr why`, from the recording alone.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/collectives.h"
#include "analysis/findings.h"
#include "analysis/stack_summary.h"
#include "recording/recording.h"

namespace mpirr::analysis {

enum class Cause { kOk, kSignal, kExit, kAbort, kDeadlock, kTimeout, kKilled, kRunning };

std::string_view cause_name(Cause cause);

// Something that holds for each of some ranks, which are sorted.
struct Remark {
  std::vector<int> ranks;
  std::string text;
};

// Ranks that ended in the same state.
struct RankState {
  std::vector<int> ranks;
  std::string text;  // "MPI_Allreduce at solver.c:88"
  std::string call;  // The MPI function that they were in, or empty.
  const symbols::SourceLocation* location = nullptr;
  std::vector<Remark> waits;  // Each text completes "waits for ...".
  std::set<size_t> awaits;    // Some of the states whose ranks they wait for, by their places.
};

struct FirstFailure {
  int rank = 0;
  Ending ending;
  const symbols::SourceLocation* location = nullptr;
  std::vector<Frame> stack;
};

struct UnreceivedMessages {
  int sender = 0;
  int receiver = 0;
  int tag = 0;
  std::string communicator;
  uint64_t count = 0;
  // Of the last of them.
  uint64_t bytes = 0;
  std::string call;
  const symbols::SourceLocation* location = nullptr;
  uint64_t number = 0;
  // If the receiver waits for a message that differs in one respect: "tag" or "communicator", and what it asks for.
  std::string near_miss;
  std::string wanted;
};

// Threads with the same stack.
struct SharedStack {
  std::vector<int> ranks;
  bool is_main = false;
  std::vector<Frame> frames;
};

// What `record --chaos` or `hunt` forced on the job.
struct ChaosSummary {
  uint64_t seed = 0;
  size_t count = 0;                  // At least.
  std::vector<std::string> choices;  // All of them, if they are few. Each completes "it fails when ...".
};

class Inspection;

struct Diagnosis {
  Cause cause = Cause::kOk;
  std::vector<int> culprits;  // Sorted.
  std::string summary;
  std::optional<FirstFailure> failure;
  std::vector<RankState> states;
  std::vector<std::vector<int>> cycles;  // Sets of ranks that wait for each other.
  std::vector<Mismatch> mismatches;
  std::vector<UnreceivedMessages> unreceived;
  std::vector<SharedStack> stacks;
  std::vector<Finding> findings;     // Errors first.
  std::vector<Finding> leads;        // The best first.
  std::vector<std::string> unknown;  // What the recording cannot tell, as sentences.
  ChaosSummary chaos;
  std::string command;
  int commands_rank = 0;
  std::string damage;  // If a file could not be read, the error. The rest is then only what the others show.

  std::unique_ptr<symbols::SourceResolver> resolver;  // It owns the locations.
  std::shared_ptr<Inspection> inspection;
};

// `name` is what the suggested command calls the recording, which must outlive the result. Of a job with more than
// `most_calls`, only the end is looked into for findings and leads.
Diagnosis diagnose(const recording::Recording& recording, const fs::path& name, uint64_t most_calls = 100'000'000);

// What `mpirr why` prints. Long lists are cut short.
std::string diagnosis_text(const Diagnosis& diagnosis);
// What `mpirr check` prints.
std::string findings_text(const Diagnosis& diagnosis);

}  // namespace mpirr::analysis
