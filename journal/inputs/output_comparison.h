// Compares what a replayed rank writes with the journal, and notes each difference. Buffers are sized by the file
// system, so the two runs need not cut the same bytes into the same writes.
//
// Thread-safe. Callers are outside the program.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>

#include "format/journal_outputs.h"
#include "journal/core/replayer.h"

namespace mpirr::journal {

class OutputComparison {
 public:
  explicit OutputComparison(Replayer& replayer) : replayer_(replayer), cursor_(replayer.journal()) {}

  // `event.text` holds the bytes of a write.
  void compare(const format::OutputEvent& event, int descriptor);

 private:
  // The writes to one destination in their order. Those at a stated position are a sequence for each position, since
  // threads make them in any order.
  using Key = std::pair<format::OutputId, uint64_t>;
  struct Sequence {
    std::deque<format::OutputEvent> expected;
    std::string partial;  // What has come of the first of those.
    uint64_t bytes = 0;   // That were the same.
    bool is_given_up = false;
  };

  const format::OutputEvent* first_expected(Sequence& sequence);
  void pop(Sequence& sequence);
  void give_up(Sequence& sequence);
  [[nodiscard]] bool knows_end_of(format::OutputId output) const;
  // These return the difference, if there is one.
  std::string write(Sequence& sequence, const format::OutputEvent& event);
  std::string write_at(Sequence& sequence, const format::OutputEvent& event);
  std::string close(Sequence& sequence);

  [[nodiscard]] std::string error_difference(std::string_view expected, std::string_view found) const;
  void follow_error_lines(std::string_view text);

  Replayer& replayer_;
  CountedMutex mutex_;
  format::OutputCursor cursor_;
  std::map<Key, Sequence> sequences_;
  std::set<uint64_t> unwritten_errors_, unwritten_files_;  // The records among `expected`, except closings.
  std::set<format::OutputId> differing_;                   // Each counts once, until it is closed.
  uint64_t error_line_ = 1;
  std::string error_line_so_far_;
};

}  // namespace mpirr::journal
