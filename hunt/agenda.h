// What a hunt tries on purpose, from what `check` finds in the runs that pass: the other outcome of each race, and the
// twists under which a reported error would do harm. Lines that have been tried least come first.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "hunt/course.h"

namespace mpirr::hunt {

struct Attempt {
  std::string purpose;  // For the user.
  Script script;
};

class Agenda {
 public:
  // While the run's recording is still where it was made.
  void learn(const Outcome& passed, uint32_t patience_us);

  [[nodiscard]] bool is_empty() const { return items_.empty(); }
  [[nodiscard]] bool has_untried_line() const;
  Attempt take();

  // The places in the program at which a race was seen, and whether a run has been steered against it.
  [[nodiscard]] const std::map<std::string, bool>& races() const { return races_; }

 private:
  // The call that chooses, and the one that begins its rival.
  using Line = std::pair<uint64_t, uint64_t>;

  struct Item {
    Line line;
    bool is_promising;
    Attempt attempt;  // Without a script if there is a reversal, since the way to each may be long.
    std::shared_ptr<const Course> course;
    std::optional<Course::Reversal> reversal;
    std::string place;
  };

  void plan_blind_runs(const std::vector<int>& ranks, const Course& course);

  bool has_learnt_ = false;
  std::vector<Item> items_;
  std::map<Line, int> planned_;
  std::map<Line, int> tried_;
  std::set<std::tuple<int, format::Twist::Kind, format::TwistSite, uint64_t, int>> known_;
  std::set<std::string_view> errors_;
  std::map<std::string, bool> races_;
  std::optional<std::pair<format::Twist, std::string>> aim_;  // Of the attempt that was taken last, and its place.
};

}  // namespace mpirr::hunt
