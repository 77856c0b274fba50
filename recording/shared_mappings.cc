#include "recording/shared_mappings.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "format/layout.h"

namespace mpirr::recording {
namespace {

constexpr std::array<std::string_view, 9> kDevicePrefixes{"/dev/infiniband/", "/dev/hfi1",  "/dev/cxi",
                                                          "/dev/kgni",        "/dev/xpmem", "/dev/nvidia",
                                                          "/dev/gdrdrv",      "/dev/kfd",   "/dev/dri/"};

// Both texts have five words and then a path, which may hold spaces.
template <typename Parse>
SharedMappings parse_mapping_lines(std::string_view text, Parse parse) {
  SharedMappings mappings;
  for (const std::string_view line : split(text, '\n')) {
    const auto words = split(line, ' ');
    if (words.size() < 6) continue;
    SharedMapping mapping{.path = std::string(line.substr(words[5].data() - line.data()))};
    if (parse(words, mapping)) mappings.push_back(normalised(std::move(mapping)));
  }
  return mappings;
}

uint64_t number_in(std::string_view text, int base) { return parse_integer<uint64_t>(text, base).value_or(0); }

std::pair<uint64_t, uint64_t> hex_pair(std::string_view text, char separator) {
  const size_t middle = text.find(separator);
  return {number_in(text.substr(0, middle), 16), number_in(text.substr(middle + 1), 16)};
}

}  // namespace

SharedMapping normalised(SharedMapping mapping) {
  constexpr std::string_view kMark = " (deleted)";
  if (mapping.path.ends_with(kMark)) mapping.path.resize(mapping.path.size() - kMark.size());
  // The journal cannot learn the device of the kernel's own mount for System V segments.
  if (mapping.path.starts_with("/SYSV")) mapping.device = 0;
  return mapping;
}

SharedMappings parse_proc_maps(std::string_view maps) {
  return parse_mapping_lines(maps, [](const auto& words, SharedMapping& mapping) {
    const auto [start, end] = hex_pair(words[0], '-');
    const auto [device_major, device_minor] = hex_pair(words[3], ':');
    mapping.device = makedev(device_major, device_minor);
    mapping.inode = number_in(words[4], 10);
    mapping.offset = number_in(words[2], 16);
    mapping.size = end - start;
    mapping.writable = contains(words[1], "w");
    return words[1].ends_with('s');
  });
}

SharedMappings read_program_mappings(const fs::path& rank_directory) {
  constexpr uint64_t kSizeLimit = 8U << 20U;
  const fs::path path = rank_directory / format::kMappingsName;
  const std::string list = fs::exists(path) ? read_file(path, kSizeLimit) : "";
  return parse_mapping_lines(list, [](const auto& words, SharedMapping& mapping) {
    mapping.device = number_in(words[0], 10);
    mapping.inode = number_in(words[1], 10);
    mapping.offset = number_in(words[2], 10);
    mapping.size = number_in(words[3], 10);
    mapping.writable = words[4] == "w";
    return true;
  });
}

bool is_device(std::string_view path) {
  return std::ranges::any_of(kDevicePrefixes, [&](std::string_view prefix) { return path.starts_with(prefix); });
}

}  // namespace mpirr::recording
