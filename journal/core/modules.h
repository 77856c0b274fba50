// The executable and the shared objects of this process.
#pragma once

#include <link.h>

#include <functional>
#include <string>
#include <vector>

#include "format/journal_contents.h"
#include "journal/core/state.h"

namespace mpirr::journal {

struct LoadedModule {
  format::Module module;
  ModuleRange range;
  ModuleRange read_only_data;  // What the loader protects after relocating it.
};

// These take the loader's lock, so none of ours may be held.
std::vector<LoadedModule> loaded_modules();
LoadedModule module_holding(const void* address);
// For as long as `visit` returns true.
void for_each_module(const std::function<bool(const dl_phdr_info&)>& visit);

// With its path as the loader has it.
LoadedModule describe_module(const dl_phdr_info& info);

// Of a module that is loaded; empty if it has none. Async-signal-safe.
format::Bytes build_id_among(std::span<const ElfW(Phdr)> segments, uintptr_t load_address);

// Empty if it cannot be read.
std::string read_link(const std::string& path);
std::string working_directory();

inline std::string executable_path() { return read_link("/proc/self/exe"); }

}  // namespace mpirr::journal
