// Compares what a replayed rank prints with what it printed when it was recorded, as the bytes arrive.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "recording/recording.h"

namespace mpirr::replay {

class OutputCheck {
 public:
  // `engine` is that of the replay. Only rr repeats what the MPI library printed.
  OutputCheck(const recording::RecordedRank& rank, recording::Engine engine);

  // Passes what was recorded before the first occurrence of `text`, if there is one: the output of a wrapper script.
  void skip_to(std::string_view text);

  // Output beyond the recorded end is no difference if the rank was killed, which loses what it had buffered, or if its
  // output was not kept whole.
  void feed(std::string_view output);

  // The replay has reached the rank's own end, so recorded output that has not come is a difference.
  void finish();

  // The line, with what was expected and found.
  const std::optional<std::string>& difference() const { return difference_; }

  // Whether all that the rank printed is there to compare with.
  bool is_whole() const { return is_whole_; }

  // The recorded output that has not come yet.
  uint64_t missing_bytes() const { return recorded_size_ - offset_; }

 private:
  std::string recorded_bytes(size_t count) const;
  void report(std::string_view found);

  Fd recorded_;
  uint64_t recorded_size_;
  bool is_whole_;
  bool was_killed_;
  bool had_library_text_ = false;
  uint64_t offset_ = 0;
  uint64_t line_ = 1;
  std::string line_so_far_;
  std::optional<std::string> difference_;
};

}  // namespace mpirr::replay
