#include "debugger/machines/mappings.h"

#include "base/error.h"
#include "base/text.h"
#include "debugger/protocol/packets.h"

namespace mpirr::debugger {

std::vector<Mapping> read_mappings(pid_t thread) {
  const std::string text = read_system_file(fmt::format("/proc/{}/maps", thread)).value_or("");
  std::vector<Mapping> mappings;
  for (std::string_view line : split(text, '\n')) {
    const auto take_word = [&] {
      const std::string_view word = line.substr(0, line.find(' '));
      line = trim(line.substr(word.size()));
      return word;
    };
    const Span span{take_number(line), take_number(line)};
    const std::string_view access = take_word();
    const uint64_t offset = take_number(line);
    take_word();  // The device.
    const uint64_t inode = parse_integer<uint64_t>(take_word()).value_or(0);
    mappings.push_back({span, access[1] == 'w', access[2] == 'x', access[3] == 's', offset, inode, std::string(line)});
  }
  return mappings;
}

}  // namespace mpirr::debugger
