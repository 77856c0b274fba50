#pragma once

// The head of an input record: its request, then its result and errno, then its data if that is short.

#include "format/journal_encoding.h"

namespace mpirr::format {

// The numbers are part of the journal's format.
enum class InputKind : uint8_t {
  // How often these are asked for depends on the timing of threads, so one without a record gets the live answer.
  kClock = 1,
  kUsage = 2,
  kMachine = 3,
  kThread = 4,
  // Asking for one of these without a record is a divergence.
  kRandom = 16,
  kOpen = 17,
  kRead = 18,
  kLookUp = 19,
  kChange = 20,
  kProcess = 21,
  // Nobody asks for this one: see journal/signals/deferral.h.
  kSignal = 22,
};

struct RecordedInput {
  InputKind kind;
  std::string_view function;
  std::string_view subject;  // The end of it, if it is long.
  uint64_t argument = 0;
  int64_t result = 0;
  int error = 0;
  std::string_view data;
};

// The result points into `head`. Throws mpirr::Error if it is malformed.
inline RecordedInput decode_input(std::string_view head) {
  FieldDecoder in(text_bytes(head));
  RecordedInput input{static_cast<InputKind>(in.number(UINT8_MAX)), in.text(), in.text(), in.number(),
                      static_cast<int64_t>(in.number() - 1)};
  if (input.result == -1) input.error = static_cast<int>(in.number(INT32_MAX));
  input.data = as_text(in.bytes(in.left()));
  return input;
}

}  // namespace mpirr::format
