#include "replay/checked_output.h"

#include <fmt/core.h>

#include <utility>

namespace mpirr::replay {

CheckedOutput::CheckedOutput(const recording::RecordedRank& rank, bool wrapped)
    : check_(rank, recording::Engine::Calls),
      wrapped_(wrapped),
      wrapper_outlives_(!rank.end || rank.end->wrapper_ending),
      was_killed_(!rank.ended_itself() || rank.ending().signal != 0 || rank.end->abort_code) {}

std::string_view CheckedOutput::pass(std::string_view piece, const std::function<bool()>& cut_short) {
  if (wrapped_ && !std::exchange(started_, true)) check_.skip_to(piece.substr(0, piece.find('\n')));
  if (!check_.difference() && piece.size() > check_.missing_bytes() && check_.is_whole() &&
      (was_killed_ || cut_short())) {
    piece = piece.substr(0, check_.missing_bytes());
  }
  check_.feed(piece);
  return piece;
}

OutputFindings CheckedOutput::conclude(bool ran_to_end) {
  if (ran_to_end && rest_is_the_ranks()) check_.finish();
  OutputFindings found{.difference = check_.difference(), .missing_bytes = missing_bytes()};
  if (!check_.is_whole()) found.caveat = "the end of its output could not be compared";
  if (!rest_is_the_ranks() && !check_.difference() && check_.missing_bytes() > 0) {
    found.caveat = fmt::format("the last {} bytes of the recorded output did not come, and are taken for a wrapper's",
                               check_.missing_bytes());
  }
  return found;
}

}  // namespace mpirr::replay
