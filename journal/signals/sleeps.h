#pragma once

#include "journal/core/input.h"
#include "journal/signals/deferral.h"
#include "journal/signals/safe_point.h"

namespace mpirr::journal {

// A wait that a signal can cut short. It has a record only if one did, and a replay then does not wait at all.
// `was_cut_short` takes the result. `left` may be null.
template <typename Left, typename Wait, typename WasCutShort>
auto take_sleep(std::string_view function, Left* left, Wait wait, WasCutShort was_cut_short) -> decltype(wait()) {
  const bool is_programs = !current_thread.signals.is_between_points && input_mode() >= Mode::kRecord;
  const SafePoint point;
  if (!is_programs || !are_signals_journalled()) return wait();
  // Nothing else ends a pause, so those need not be told apart, and are found in a changed program too.
  const uint64_t which = function == "pause" ? 0 : current_thread.signals.place.points;
  const InputRequest request{.kind = InputKind::kClock, .function = function, .argument = which, .is_optional = true};
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(left, left != nullptr ? 1 : 0));
  if (input_mode() == Mode::kReplay) {
    const auto answer = current_thread.signals.waiting != 0 ? serve_input(request) : std::nullopt;
    return answer ? static_cast<decltype(wait())>(answer->deliver(bytes)) : wait();
  }
  stop_needless_nudge();
  const auto result = wait();
  if (current_thread.signals.waiting != 0 && was_cut_short(result)) record_input(request, result, bytes);
  return result;
}

}  // namespace mpirr::journal
