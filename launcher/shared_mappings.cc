#include "launcher/shared_mappings.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "rr/mappings.h"

namespace mpirr::launcher {
namespace {

constexpr std::array<std::string_view, 9> kDevicePrefixes{"/dev/infiniband/", "/dev/hfi1",  "/dev/cxi",
                                                          "/dev/kgni",        "/dev/xpmem", "/dev/nvidia",
                                                          "/dev/gdrdrv",      "/dev/kfd",   "/dev/dri/"};

std::string without_deletion_mark(std::string_view path) {
  constexpr std::string_view kMark = " (deleted)";
  return std::string(path.ends_with(kMark) ? path.substr(0, path.size() - kMark.size()) : path);
}

// The journal cannot learn the device of the kernel's own mount for System V segments.
uint64_t device_of(std::string_view path, uint64_t device) { return path.starts_with("/SYSV") ? 0 : device; }

// Both texts have five words and then a path, which may hold spaces.
template <typename Parse>
SharedMappings parse_mapping_lines(std::string_view text, Parse parse) {
  SharedMappings mappings;
  for (const std::string_view line : split(text, '\n')) {
    const auto words = split(line, ' ');
    if (words.size() < 6) continue;
    recording::SharedMapping mapping{.path = without_deletion_mark(line.substr(words[5].data() - line.data()))};
    if (parse(words, mapping)) mappings.push_back(std::move(mapping));
  }
  return mappings;
}

uint64_t number_in(std::string_view text, int base) { return parse_integer<uint64_t>(text, base).value_or(0); }

std::pair<uint64_t, uint64_t> hex_pair(std::string_view text, char separator) {
  const size_t middle = text.find(separator);
  return {number_in(text.substr(0, middle), 16), number_in(text.substr(middle + 1), 16)};
}

}  // namespace

SharedMappings parse_proc_maps(std::string_view maps) {
  return parse_mapping_lines(maps, [](const auto& words, recording::SharedMapping& mapping) {
    const auto [start, end] = hex_pair(words[0], '-');
    const auto [device_major, device_minor] = hex_pair(words[3], ':');
    mapping.device = device_of(mapping.path, makedev(device_major, device_minor));
    mapping.inode = number_in(words[4], 10);
    mapping.offset = number_in(words[2], 16);
    mapping.size = end - start;
    mapping.writable = contains(words[1], "w");
    return words[1].ends_with('s');
  });
}

SharedMappings parse_journal_mappings(std::string_view list) {
  return parse_mapping_lines(list, [](const auto& words, recording::SharedMapping& mapping) {
    mapping.device = number_in(words[0], 10);
    mapping.inode = number_in(words[1], 10);
    mapping.offset = number_in(words[2], 10);
    mapping.size = number_in(words[3], 10);
    mapping.writable = words[4] == "w";
    return true;
  });
}

SharedMappings read_trace_mappings(const fs::path& trace) {
  SharedMappings mappings;
  for (const rr::MappedFile& file : rr::read_mapped_files(trace)) {
    if (!file.shared) continue;
    mappings.push_back({without_deletion_mark(file.path), device_of(file.path, file.device), file.inode, file.offset,
                        file.length, file.writable});
  }
  return mappings;
}

bool is_device(std::string_view path) {
  return std::ranges::any_of(kDevicePrefixes, [&](std::string_view prefix) { return path.starts_with(prefix); });
}

}  // namespace mpirr::launcher
