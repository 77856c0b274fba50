// A place that the user can name: in --at, and in `mpirr goto`.
#pragma once

#include <cstdint>
#include <string_view>

namespace mpirr::debugger {

struct Destination {
  enum class Kind { Unchanged, Start, Call, End, Nan };

  // "start", "end", "nan", "call:N" or "N".
  static Destination parse(std::string_view text);

  Kind kind = Kind::Unchanged;
  uint64_t call = 0;
};

}  // namespace mpirr::debugger
