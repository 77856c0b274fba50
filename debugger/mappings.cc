#include "debugger/mappings.h"

#include "base/error.h"
#include "base/text.h"
#include "debugger/packets.h"

namespace mpirr::debugger {

std::vector<Mapping> read_mappings(pid_t thread) {
  const std::string text = read_system_file(fmt::format("/proc/{}/maps", thread)).value_or("");
  std::vector<Mapping> mappings;
  for (std::string_view line : split(text, '\n')) {
    const Span span{take_number(line), take_number(line)};
    mappings.push_back({span, line.substr(2).starts_with('x'), std::string(line.substr(line.find_last_of("/ ") + 1))});
  }
  return mappings;
}

}  // namespace mpirr::debugger
