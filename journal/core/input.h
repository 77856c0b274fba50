// Everything but MPI that can differ from run to run: what a clock, a file or the like gave the program.
//
// An input's head is its request (kind, argument, name), then its result and errno, then its data if that is short.
// Longer data is the payload. Nothing here uses malloc, so signal handlers and allocators may ask.
#pragma once

#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "format/input_head.h"
#include "journal/core/state.h"

namespace mpirr::journal {

using format::Bytes;

using format::InputKind;

struct InputRequest {
  InputKind kind;
  std::string_view function;  // Of libc. Twins such as open and open64 share one.
  std::string_view subject;   // A path, if there is one.
  uint64_t argument = 0;
  bool is_optional = false;  // It has a record only when there was something to say.
  bool is_renewed = false;   // A rerun has an answer of its own, so the recorded one stays out of its journal.
};

struct InputAnswer {
  int64_t result = 0;
  int error = 0;  // The errno that goes with a result of -1.
  Bytes data;
  uint64_t offset = 0;                      // Of its record.
  std::shared_ptr<const std::string> head;  // What short data lies in.

  // Sets errno after a failure, and copies as much data as fits.
  int64_t deliver(std::span<std::byte> out = {}) const;
};

// kRecord or kReplay if this thread's inputs go through the journal now.
inline Mode input_mode() {
  return current_thread.runs_program() ? runtime.mode.load(std::memory_order_relaxed) : Mode::kInert;
}

// Whether an input that this thread takes from the system is to be recorded: also in a rerun that had no record of it.
inline bool records_inputs() { return current_thread.runs_program() && writes_journal(); }

// Takes errno with a result of -1, and leaves it alone. Returns `result`.
int64_t record_input(const InputRequest& request, int64_t result, Bytes data = {});

// Nothing if the journal has no answer and the replay may go on without one. A rerun records the answer again.
std::optional<InputAnswer> serve_input(const InputRequest& request);

// "open of input.dat", from an input's head.
std::string describe_input(std::string_view head);

// A whole input. `ask` gets it from the system and returns -1 on failure; `used` maps any other result to the number of
// bytes that it has put in `out`.
template <typename Ask, typename Used>
auto take_input(const InputRequest& request, void* out, size_t capacity, Ask ask, Used used) -> decltype(ask()) {
  const Mode mode = input_mode();
  auto* const bytes = static_cast<std::byte*>(out);
  if (mode == Mode::kReplay) {
    if (const auto answer = serve_input(request)) {
      return static_cast<decltype(ask())>(answer->deliver({bytes, out != nullptr ? capacity : 0}));
    }
  }
  const auto result = ask();
  if (mode >= Mode::kRecord && writes_journal()) {
    const auto number = static_cast<int64_t>(result);
    record_input(request, number, {bytes, number == -1 || out == nullptr ? 0 : static_cast<size_t>(used(result))});
  }
  return result;
}

// One that fills a structure, unless that is null.
template <typename Out, typename Ask>
auto take_input(const InputRequest& request, Out* out, Ask ask) {
  return take_input(request, out, sizeof *out, ask, [](auto) { return sizeof(Out); });
}

// One that is all in its result.
template <typename Ask>
auto take_input(const InputRequest& request, Ask ask) {
  return take_input(request, static_cast<char*>(nullptr), ask);
}

// One whose result counts the bytes.
template <typename Ask>
auto take_bytes(const InputRequest& request, void* out, size_t capacity, Ask ask) {
  return take_input(request, out, capacity, ask, [](auto count) { return count; });
}

}  // namespace mpirr::journal
