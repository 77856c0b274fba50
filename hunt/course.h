// The choices of a recorded run in the terms of a script: what steers another run to one of its races, and what makes
// that go the other way.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "analysis/races.h"
#include "hunt/trial.h"

namespace mpirr::hunt {

class Course {
 public:
  // `patience_us` is how long a twist may wait for what it needs.
  Course(const recording::Recording& recording, std::span<const analysis::Race> races, uint32_t patience_us);

  struct Reversal {
    format::Twist twist;
    uint64_t time_ns;
  };
  // Up to two ways for one of those races. None if it lies beyond the choices that are kept.
  [[nodiscard]] std::vector<Reversal> reversals(const analysis::Race& race) const;
  // The choices of all ranks that came before it, as they were, and then the reversal.
  [[nodiscard]] Script way_to(const Reversal& reversal) const;

  // For each of the job's sites at which the kind can apply, a twist that always does.
  [[nodiscard]] Script everywhere(format::Twist::Kind kind) const;
  // The same for each site's first call alone. They share the patience.
  [[nodiscard]] Script once_everywhere(format::Twist::Kind kind) const;
  // A pause after the rank's first call at each of its sites, dealt out to a few scripts. Those of one share the
  // patience.
  [[nodiscard]] std::vector<Script> pauses_of(int rank) const;

 private:
  using CallId = std::pair<int, uint64_t>;

  struct Choice {
    format::Twist twist;
    uint64_t time_ns;  // Unix time.
  };
  // Of a call that a race names.
  struct NamedCall {
    Choice turn;
    std::optional<format::Members> sources;
    std::vector<format::RequestId> pending;
    format::RequestId completed = 0;
    bool waits = false;  // For its message, so that a twist can see the rival come.
  };

  void read_rank(const recording::RecordedRank& rank);
  void note_site(const format::CallRecord& call, format::Twist twist);

  uint32_t patience_us_;
  std::vector<Choice> choices_;
  std::map<CallId, std::optional<NamedCall>> named_;
  std::map<std::tuple<format::Twist::Kind, int, format::TwistSite>, format::Twist> sites_;
};

}  // namespace mpirr::hunt
