// How mpirr fails and how it speaks. Libraries throw Error, whose text is one line with the cause and, where there is
// one, the remedy. Only main turns it into a message and an exit status.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace mpirr {

// mpirr failed, refused, or saw a divergence. env(1) and timeout(1) use the same two numbers.
inline constexpr int kFailureStatus = 125;
inline constexpr int kTimeoutStatus = 124;

class Error : public std::runtime_error {
 public:
  template <typename... Args>
  [[gnu::cold, gnu::noinline]] explicit Error(fmt::format_string<Args...> text, Args&&... args)
      : std::runtime_error(fmt::format(text, std::forward<Args>(args)...)) {}
};

std::string error_text(int error_number);

// An Error that ends in ": " and the meaning of errno.
template <typename... Args>
Error system_error(fmt::format_string<Args...> text, Args&&... args) {
  const int error_number = errno;
  return Error("{}: {}", fmt::format(text, std::forward<Args>(args)...), error_text(error_number));
}

// Writes "mpirr: TEXT" to standard error in one write, so that the lines of several ranks do not mix.
void say_line(std::string_view text);

template <typename... Args>
void say(fmt::format_string<Args...> text, Args&&... args) {
  say_line(fmt::format(text, std::forward<Args>(args)...));
}

}  // namespace mpirr
