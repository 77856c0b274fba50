// What the user is told while a job is recorded. Many ranks find the same, and only the first says it.
#pragma once

#include <cctype>
#include <string>
#include <string_view>

#include "base/error.h"
#include "format/once.h"
#include "launcher/plan.h"

namespace mpirr::launcher {

inline void say_once(const Plan& plan, std::string_view topic, std::string_view text) {
  if (format::is_first_to_say(plan.job_directory, topic)) say_line(text);
}

// For notices that are the same but for their numbers.
inline void say_once(const Plan& plan, std::string_view text) {
  std::string topic(text);
  std::erase_if(topic, [](unsigned char letter) { return std::isdigit(letter) != 0; });
  say_once(plan, topic, text);
}

}  // namespace mpirr::launcher
