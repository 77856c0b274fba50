// The start code that the linker gives every module calls __gmon_start__, if anybody defines it, for gprof's sake.
// That is the one moment at which all that a dlopen brings is mapped and none of it has run, and it says whose
// constructors come next.
#include "journal/core/module_starts.h"

#include <algorithm>
#include <mutex>

#include "base/text.h"
#include "journal/core/crossing.h"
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
};

struct MetModules {
  std::recursive_mutex mutex;
  std::vector<MetModule> all;
  unsigned long long changes = 0;
};

MetModules& met_modules() {
  static auto* const met = new MetModules;
  return *met;
}

std::vector<std::string_view> libraries_needed_by(const dl_phdr_info& module) {
  std::vector<std::string_view> names;
  for (const ElfW(Phdr) & segment : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    const std::span entries(reinterpret_cast<const ElfW(Dyn)*>(module.dlpi_addr + segment.p_vaddr),
                            segment.p_memsz / sizeof(ElfW(Dyn)));
    const auto strings = std::ranges::find(entries, DT_STRTAB, &ElfW(Dyn)::d_tag);
    for (const ElfW(Dyn) & entry : entries) {
      if (entry.d_tag == DT_NEEDED) names.emplace_back(reinterpret_cast<char*>(strings->d_un.d_ptr + entry.d_un.d_val));
    }
  }
  return names;
}

// With all that it needs, but for the runtime of C++, whose objects may be the program's.
void give_to_library(MetModule& module, std::vector<MetModule>& all) {
  const bool is_runtime = file_name(module.info.dlpi_name).starts_with("libstdc++");
  if (!module.is_new || is_runtime || std::exchange(module.is_librarys, true)) return;
  for (const std::string_view name : libraries_needed_by(module.info)) {
    for (MetModule& other : all) {
      if (file_name(other.info.dlpi_name) == name) give_to_library(other, all);
    }
  }
}

// Or one of ours. Bindings such as libmpifort need the program's runtimes.
bool is_mpi_itself(std::string_view path) { return file_name(path).starts_with("libmpi") && !is_mpi_binding(path); }

// Nothing unless a module has been loaded or unloaded.
std::optional<std::vector<MetModule>> list_modules(MetModules& met) {
  std::vector<dl_phdr_info> infos;
  const auto add = [&](const dl_phdr_info& info) {
    if (infos.empty() && std::exchange(met.changes, info.dlpi_adds + info.dlpi_subs) == info.dlpi_adds + info.dlpi_subs)
      return false;
    infos.push_back(info);
    return true;
  };
  for_each_module(add);
  if (infos.empty()) return std::nullopt;
  std::vector<MetModule> present;
  for (const dl_phdr_info& info : infos) {
    const auto known = std::ranges::find_if(met.all, [&](const MetModule& old) {
      return old.info.dlpi_phdr == info.dlpi_phdr && old.loaded.module.path == info.dlpi_name;
    });
    present.push_back(known != met.all.end() ? std::move(*known) : MetModule{info, describe_module(info)});
  }
  return present;
}

// Returns whether the module that holds `address` is the library's.
bool meet_modules(uintptr_t address) {
  const bool by_library = current_thread.is_librarys();
  stop_steering_loader();
  const Unnoticed unnoticed;
  MetModules& met = met_modules();
  const std::lock_guard lock(met.mutex);
  if (auto present = list_modules(met)) {
    met.all = std::move(*present);
    for (MetModule& module : met.all) {
      module.is_librarys |= module.is_new && by_library;
      if (is_mpi_itself(module.info.dlpi_name)) give_to_library(module, met.all);
    }
    for (MetModule& module : met.all) {
      if (!std::exchange(module.is_new, false) || module.is_librarys) continue;
      check_address_of(module.loaded.module);
      patch_cycle_counter(module.info);
    }
    if (runtime.mode == Mode::kRecord && runtime.claimed) runtime.recorder->note_modules();
  }
  // What OpenMP's runtimes allocate depends on variables that a replay sets.
  return std::ranges::any_of(met.all, [&](const MetModule& module) {
    return module.loaded.range.holds(address) &&
           (module.is_librarys || starts_with_any(file_name(module.info.dlpi_name), std::array{"libgomp", "libomp"}));
  });
}

bool is_under_mpirr() { return !own_settings().rank_directory.empty(); }

}  // namespace

void meet_new_modules() {
  if (is_under_mpirr()) run_aside([] { return meet_modules(0); });
}

void check_module_addresses() {
  for (const MetModule& module : met_modules().all) {
    if (!module.is_librarys) check_address_of(module.loaded.module);
  }
}

MPIRR_EXPORT [[gnu::no_stack_protector]] void __gmon_start__() {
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
