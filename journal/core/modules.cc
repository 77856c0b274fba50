#include "journal/core/modules.h"

#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "format/journal_encoding.h"

namespace mpirr::journal {

LoadedModule describe_module(const dl_phdr_info& info) {
  LoadedModule loaded{.module = {.path = info.dlpi_name, .load_address = info.dlpi_addr},
                      .range = {.begin = UINTPTR_MAX, .load_address = info.dlpi_addr}};
  for (const ElfW(Phdr) & segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
    const uintptr_t begin = info.dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_LOAD) {
      loaded.range.begin = std::min(loaded.range.begin, begin);
      loaded.range.end = std::max(loaded.range.end, begin + segment.p_memsz);
    } else if (segment.p_type == PT_GNU_RELRO) {
      loaded.read_only_data = {.begin = begin, .end = begin + segment.p_memsz};
    }
  }
  loaded.module.build_id = format::to_hexadecimal(build_id_among({info.dlpi_phdr, info.dlpi_phnum}, info.dlpi_addr));
  return loaded;
}

void for_each_module(const std::function<bool(const dl_phdr_info&)>& visit) {
  using Visit = std::remove_cvref_t<decltype(visit)>;
  dl_iterate_phdr([](dl_phdr_info* info, size_t, void* own) { return (*static_cast<Visit*>(own))(*info) ? 0 : 1; },
                  const_cast<Visit*>(&visit));
}

LoadedModule module_holding(const void* address) {
  LoadedModule loaded;
  for_each_module([&](const dl_phdr_info& info) {
    loaded = describe_module(info);
    if (!loaded.range.holds(reinterpret_cast<uintptr_t>(address))) loaded = {};
    return loaded.range.end == 0;
  });
  return loaded;
}

format::Bytes build_id_among(std::span<const ElfW(Phdr)> segments, uintptr_t load_address) {
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    const uintptr_t unit = segment.p_align == 8 ? 8 : 4, begin = load_address + segment.p_vaddr;
    const auto aligned = [&](uintptr_t address) { return (address + unit - 1) / unit * unit; };
    for (uintptr_t next = begin; next + sizeof(ElfW(Nhdr)) <= begin + segment.p_memsz;) {
      const auto* note = reinterpret_cast<const ElfW(Nhdr)*>(next);
      const uintptr_t content = aligned(next + sizeof *note + note->n_namesz);
      if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && std::memcmp(note + 1, "GNU", 4) == 0) {
        return {reinterpret_cast<const std::byte*>(content), note->n_descsz};
      }
      next = aligned(content + note->n_descsz);
    }
  }
  return {};
}

std::vector<LoadedModule> loaded_modules() {
  std::vector<LoadedModule> modules;
  for_each_module([&](const dl_phdr_info& info) { return modules.push_back(describe_module(info)), true; });
  modules.front().module.path = executable_path();
  std::erase_if(modules, [](const LoadedModule& loaded) { return loaded.module.path.starts_with("linux-vdso"); });
  for (LoadedModule& loaded : modules) {
    if (!loaded.module.path.starts_with('/')) loaded.module.path.insert(0, working_directory() + '/');
  }
  return modules;
}

std::string read_link(const std::string& path) {
  std::string target(PATH_MAX, '\0');
  target.resize(static_cast<size_t>(std::max<ssize_t>(readlink(path.c_str(), target.data(), target.size()), 0)));
  return target;
}

std::string working_directory() {
  std::string path(PATH_MAX, '\0');
  return getcwd(path.data(), path.size()) != nullptr ? path.c_str() : "";
}

}  // namespace mpirr::journal
