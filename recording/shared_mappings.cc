#include "recording/shared_mappings.h"

#include <array>

#include "base/text.h"
#include "format/layout.h"

namespace mpirr::recording {
namespace {

constexpr std::array<std::string_view, 9> kDevicePrefixes{"/dev/infiniband/", "/dev/hfi1",  "/dev/cxi",
                                                          "/dev/kgni",        "/dev/xpmem", "/dev/nvidia",
                                                          "/dev/gdrdrv",      "/dev/kfd",   "/dev/dri/"};

}  // namespace

SharedMapping normalised(SharedMapping mapping) {
  constexpr std::string_view kMark = " (deleted)";
  if (mapping.path.ends_with(kMark)) mapping.path.resize(mapping.path.size() - kMark.size());
  // The journal cannot learn the device of the kernel's own mount for System V segments.
  if (mapping.path.starts_with("/SYSV")) mapping.device = 0;
  return mapping;
}

SharedMappings shared_among(const std::vector<Mapping>& mappings) {
  SharedMappings shared;
  for (const Mapping& one : mappings) {
    if (!one.is_shared || one.path.empty()) continue;
    shared.push_back(normalised({one.path, one.device, one.inode, one.offset, one.span.size(), one.is_writable}));
  }
  return shared;
}

SharedMappings read_program_mappings(const fs::path& rank_directory) {
  constexpr uint64_t kSizeLimit = 8U << 20U;
  const fs::path path = rank_directory / format::kMappingsName;
  const std::string list = fs::exists(path) ? read_file(path, kSizeLimit) : "";
  SharedMappings mappings;
  for (std::string_view line : split(list, '\n')) {
    const auto number = [&] { return parse_integer<uint64_t>(take_word(line)).value_or(0); };
    SharedMapping mapping{"", number(), number(), number(), number(), take_word(line) == "w"};
    mapping.path = line;
    if (!line.empty()) mappings.push_back(normalised(std::move(mapping)));
  }
  return mappings;
}

bool is_device(std::string_view path) { return starts_with_any(path, kDevicePrefixes); }

}  // namespace mpirr::recording
