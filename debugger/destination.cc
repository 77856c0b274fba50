#include "debugger/destination.h"

#include "base/error.h"
#include "base/text.h"

namespace mpirr::debugger {

Destination Destination::parse(std::string_view text) {
  if (text == "start") return {Kind::Start};
  if (text == "end") return {Kind::End};
  if (text == "nan" || text == "NaN") return {Kind::Nan};
  std::string_view digits = text;
  take_prefix(digits, "call:");
  const uint64_t number = parse_integer<uint64_t>(digits).value_or(0);
  if (number == 0)
    throw Error("{} is no place in a rank; give end, start, nan, or call:N with N from 1", shell_quote(text));
  return {Kind::Call, number};
}

}  // namespace mpirr::debugger
