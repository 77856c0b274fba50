// The start code that the linker gives every module calls __gmon_start__, if anybody defines it, for gprof's sake.
// That is the one moment at which all that a dlopen brings is mapped and none of it has run, and it says whose
// constructors come next.
#include "journal/core/module_starts.h"

#include <algorithm>

#include "base/installation.h"
#include "base/text.h"
#include "format/journal_limits.h"
#include "journal/core/crossing.h"
#include "journal/core/gpu_drivers.h"
#include "journal/core/modules.h"
#include "journal/core/recorder.h"
#include "journal/cycles/patching.h"
#include "journal/memory/layout.h"
#include "journal/mpi/bindings.h"

namespace mpirr::journal {
namespace {

struct MetModule {
  dl_phdr_info info;
  LoadedModule loaded;
  bool is_librarys = false;
  bool is_new = true;
  bool was_asked_for = false;  // By the program, so that its own code comes next.
};

// The loader's lock guards them, and keeps them mapped.
std::vector<MetModule>& met_modules() {
  static auto* const met = new std::vector<MetModule>;
  return *met;
}

bool needs_executable_stack(const dl_phdr_info& module) {
  return std::ranges::any_of(std::span(module.dlpi_phdr, module.dlpi_phnum), [](const ElfW(Phdr) & segment) {
    return segment.p_type == PT_GNU_STACK && (segment.p_flags & PF_X) != 0;
  });
}

std::vector<uintptr_t> dynamic_values(const dl_phdr_info& module, ElfW(Sxword) tag) {
  std::vector<uintptr_t> values;
  for (const ElfW(Phdr) & segment : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(module.dlpi_addr + segment.p_vaddr);
    for (; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) values.push_back(entry->d_un.d_val);
    }
  }
  return values;
}

// The names of its symbols, and of the libraries that it needs.
std::string_view dynamic_strings(const dl_phdr_info& module) {
  return {reinterpret_cast<const char*>(dynamic_values(module, DT_STRTAB).at(0)),
          dynamic_values(module, DT_STRSZ).at(0)};
}

// With all that it needs, but for the runtime of C++, whose objects may be the program's.
void give_to_library(MetModule& module, std::vector<MetModule>& all) {
  const bool is_runtime = file_name(module.info.dlpi_name).starts_with("libstdc++");
  if (!module.is_new || is_runtime || std::exchange(module.is_librarys, true)) return;
  for (const uintptr_t offset : dynamic_values(module.info, DT_NEEDED)) {
    const std::string_view name = &dynamic_strings(module.info)[offset];
    for (MetModule& other : all) {
      if (file_name(other.info.dlpi_name) == name) give_to_library(other, all);
    }
  }
}

// Or one of ours. Bindings such as libmpifort need the program's runtimes.
bool is_mpi_itself(const dl_phdr_info& module) {
  if (!file_name(module.dlpi_name).starts_with("libmpi") || is_mpi_binding(module.dlpi_name)) return false;
  return is_own_library(module.dlpi_name) || contains(dynamic_strings(module), "PMPI_Init");
}

void meet_gpu_drivers(std::vector<MetModule>& met) {
  GpuDrivers drivers;
  for (MetModule& module : met) {
    if (!is_gpu_driver(module.info.dlpi_name)) continue;
    drivers.push_back({module.info.dlpi_name, module.loaded.range.begin, module.loaded.range.end});
    if (!std::exchange(module.is_librarys, true) && runtime.isolated && writes_journal()) notify(format::kNoGpuNote);
  }
  publish_gpu_drivers(drivers);
}

void update_met_modules(bool by_library) {
  std::vector<MetModule>& met = met_modules();
  std::vector<MetModule> old = std::exchange(met, {});
  for_each_module([&](const dl_phdr_info& info) {
    const auto known = std::ranges::find_if(old, [&](const MetModule& each) {
      return each.info.dlpi_phdr == info.dlpi_phdr && each.loaded.module.path == info.dlpi_name;
    });
    met.push_back(known != old.end() ? std::move(*known) : MetModule{info, describe_module(info), by_library});
    met.back().info = info;
    return true;
  });
  const auto first = std::ranges::find(met, true, &MetModule::is_new);
  if (first != met.end()) first->was_asked_for = !by_library;
  for (MetModule& module : met) {
    if (module.is_new && is_mpi_itself(module.info)) give_to_library(module, met);
  }
  meet_gpu_drivers(met);
  for (MetModule& module : met) {
    if (!std::exchange(module.is_new, false)) continue;
    if (needs_executable_stack(module.info)) make_side_stack_executable();
    if (module.is_librarys) continue;
    check_address_of(module.loaded.module);
    patch_cycle_counter(module.info);
  }
  if (writes_journal() && runtime.claimed) runtime.recorder->note_modules();
}

// What OpenMP's runtimes allocate depends on variables that a replay sets.
bool has_librarys_constructors(const MetModule& module) {
  const bool is_openmp = starts_with_any(file_name(module.info.dlpi_name), std::array{"libgomp", "libomp"});
  return !module.was_asked_for && (module.is_librarys || is_openmp);
}

// Returns whether the constructors of the module that holds `address` count as the library's.
bool meet_modules(uintptr_t address) {
  const bool by_library = current_thread.is_librarys();
  stop_steering_loader();
  const Unnoticed unnoticed;
  bool is_librarys = false;
  for_each_module([&](const dl_phdr_info& any) {
    static constinit uint64_t changes = 0;
    if (std::exchange(changes, any.dlpi_adds + any.dlpi_subs) != any.dlpi_adds + any.dlpi_subs) {
      update_met_modules(by_library);
    }
    for (const MetModule& module : met_modules()) {
      if (module.loaded.range.holds(address)) is_librarys = has_librarys_constructors(module);
    }
    return false;
  });
  return is_librarys;
}

bool is_under_mpirr() { return !own_settings().rank_directory.empty(); }

}  // namespace

void meet_new_modules() {
  if (is_under_mpirr()) run_aside([] { return meet_modules(0); });
}

void check_module_addresses() {
  for (const MetModule& module : met_modules()) {
    if (!module.is_librarys) check_address_of(module.loaded.module);
  }
}

MPIRR_EXPORT __attribute__((no_stack_protector)) void __gmon_start__() {
  // A library that does not need libc may be initialised before it.
  if (environ == nullptr || !is_under_mpirr()) return;
  static constinit bool has_run = false;
  const bool is_first = !std::exchange(has_run, true);
  if (is_first) lay_out_memory();
  const auto caller = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
  const bool is_librarys = run_aside([=] { return meet_modules(caller); });
  if (is_first) keep_recorded_ranges_free();  // Only now, as the cycle counter's stubs lie among them.
  if (current_thread.outside == 0) current_thread.runs_library_constructor = is_librarys;
}

}  // namespace mpirr::journal
