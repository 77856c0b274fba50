#pragma once

// Where two runs of a job first part, and why: the answer of `mpirr diff`.
//
// Runs are compared by their acts: the messages that each thread sends in each channel, the collectives that it joins,
// and how the rank ends. Polls, and the order in which messages arrive, are no acts. Up to the first act that differs
// every rank has got the same data, so the cause lies in that one rank.

#include "analysis/findings.h"
#include "analysis/history.h"

namespace mpirr::analysis {

struct Run {
  Run(const recording::Recording& recorded, symbols::SourceResolver& resolver);

  const recording::Recording* recording;
  std::string name;  // Safe to print.
  History history;
};

// A moment of one rank in one run.
struct RunPlace {
  Run* run = nullptr;
  const History::Rank* rank = nullptr;
  uint64_t index = 0;  // Of an event, or their count.
  uint64_t call = UINT64_MAX;
  std::optional<Event> act;
};

struct Comparison {
  std::optional<Finding> first;  // Its call is that of the second run, if that has one.
  std::vector<Finding> causes;   // The likeliest first.
  std::string verdict;
  std::vector<std::string> unknown;
};

Comparison compare_runs(Run& one, Run& other);

// What a rank was given before these places that differs (comparison_causes.cc). The kinds are "input", "order",
// "result", and last "timing", for inputs that differ in all runs.
std::vector<Finding> find_causes(const RunPlace& one, const RunPlace& other);

// "element 3 is 1.5 in good, and 2.5 in bad". Empty if the data are the same.
std::string contrast_values(std::string_view signature, std::string_view one, std::string_view other, const Run& first,
                            const Run& second);

}  // namespace mpirr::analysis
