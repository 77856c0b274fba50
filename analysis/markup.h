#pragma once

// HTML and SVG, into which a string goes only as text.

#include <fmt/format.h>

#include <string>
#include <type_traits>

#include "base/text.h"

namespace mpirr::analysis {

class Markup {
 public:
  // The format is ours. Arguments that are strings are escaped, unless they are Markup.
  template <typename... Args>
  Markup& add(std::string_view format, const Args&... args) {
    text_ += fmt::format(fmt::runtime(format), escaped(args)...);
    return *this;
  }
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  template <typename Value>
  static auto escaped(const Value& value) {
    if constexpr (std::is_same_v<Value, Markup>) {
      return value.text_;
    } else if constexpr (std::is_arithmetic_v<Value>) {
      return value;
    } else {
      std::string safe;
      for (const char c : printable(value))
        safe += contains("<>&\"'", {&c, 1}) ? fmt::format("&#{};", int{c}) : std::string{c};
      return safe;
    }
  }

  std::string text_;
};

}  // namespace mpirr::analysis
