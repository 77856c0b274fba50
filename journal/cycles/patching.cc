#include "journal/cycles/patching.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "base/text.h"
#include "journal/core/recorder.h"
#include "journal/core/replayer.h"
#include "journal/cycles/reading.h"
#include "journal/cycles/search.h"
#include "journal/cycles/stubs.h"

constinit MpirrCycleSites mpirr_cycle_sites{};

[[gnu::noinline]] void mpirr_cycle_sites_changed() { __asm__ volatile("" : : : "memory"); }

namespace mpirr::journal {
namespace {

using cycles::Range;

// Those that we run on, and those of tools, which a replay may have or lack.
constexpr std::array kLeftAlone = {"ld-linux",  "libc.so",  "libpthread.so", "linux-vdso", "libmpirr_",   "librrp",
                                   "vgpreload", "libasan.", "libtsan.",      "liblsan.",   "libheaptrack"};

struct Patches {
  struct Segment {
    Range range;
    cycles::Stubs stubs;
  };
  struct Omission {
    std::string note;
    bool depends_on_layout;
  };

  std::vector<Segment> segments;
  std::vector<MpirrCycleSite> sites;
  std::vector<Omission> unreported;
};

Patches& patches() {
  static auto* const all = new Patches;
  return *all;
}

void tell_debugger(Range busy) {
  mpirr_cycle_sites = {patches().sites.data(), patches().sites.size(), busy.begin, busy.end};
  mpirr_cycle_sites_changed();
}

// What lay there has been unloaded. If it is the same library, it needs the same pages again.
void forget_patches_in(Range range) {
  std::erase_if(patches().segments, [&](const Patches::Segment& old) {
    if (!old.range.overlaps(range)) return false;
    old.stubs.unmap();
    std::erase_if(patches().sites, [&](const MpirrCycleSite& site) { return old.range.holds(site.address); });
    return true;
  });
}

bool protect(Range code, int protection) {
  const uintptr_t begin = cycles::page_of(code.begin);
  return syscall(SYS_mprotect, begin, code.end - begin, protection) == 0;
}

void overwrite(const MpirrCycleSite& site, const std::array<char, 3>& bytes) {
  std::copy_n(bytes.begin(), site.size, reinterpret_cast<char*>(site.address));
}

// Returns those that it had to leave.
std::vector<Range> patch(Range code, bool is_writable, const std::vector<Range>& instructions) {
  if (instructions.empty() || !cycles::can_keep_registers() || !protect(code, PROT_READ | PROT_WRITE | PROT_EXEC))
    return instructions;
  Patches::Segment& segment = patches().segments.emplace_back(Patches::Segment{code});
  std::vector<MpirrCycleSite> sites;
  std::vector<Range> left;
  // Backwards, since a jump may end in the bytes of the next.
  for (auto next = instructions.rbegin(); next != instructions.rend(); ++next) {
    const auto site = segment.stubs.add(*next, code);
    if (site) overwrite(sites.emplace_back(*site), site->patch);
    if (!site) left.insert(left.begin(), *next);
  }
  if (segment.stubs.finish()) {
    patches().sites.insert(patches().sites.end(), sites.begin(), sites.end());
  } else {
    for (const MpirrCycleSite& site : sites) overwrite(site, site.original);
    left = instructions;
  }
  if (!is_writable) protect(code, PROT_READ | PROT_EXEC);
  return left;
}

void note_left(const dl_phdr_info& module, const std::vector<Range>& places, bool is_certain) {
  if (places.empty()) return;
  const std::string path = module.dlpi_name[0] != '\0' ? module.dlpi_name : executable_path();
  patches().unreported.push_back({fmt::format("{} {} at {:#x}{}, where {}", file_name(path), kUnrecordedCycles,
                                              places.front().begin - module.dlpi_addr,
                                              places.size() > 1 ? fmt::format(" and {} more", places.size() - 1) : "",
                                              is_certain ? "no jump could be placed" : "code cannot be told from data"),
                                  is_certain});
}

bool is_wanted() {
  const Settings& settings = own_settings();
  if (!settings.records_cycles) return false;
  return settings.scratch.empty() ? !settings.passive : join_replay() && !settings.is_child;
}

}  // namespace

void patch_cycle_counter(const dl_phdr_info& module) {
  if (!is_wanted() || starts_with_any(file_name(module.dlpi_name), kLeftAlone)) return;
  for (const ElfW(Phdr) & segment : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
    const Range code = cycles::range_of(module, segment, PF_R | PF_X);
    if (code.end == 0) continue;
    forget_patches_in(code);
    tell_debugger(code);
    const cycles::Matches matches = cycles::search(module, code);
    note_left(module, matches.doubtful, false);
    note_left(module, patch(code, (segment.p_flags & PF_W) != 0, matches.certain), true);
    tell_debugger({});
  }
  if (runtime.claimed) report_unpatched_cycle_counter();
}

void report_unpatched_cycle_counter() {
  for (const Patches::Omission& left : std::exchange(patches().unreported, {})) {
    if (runtime.mode == Mode::kRecord) {
      runtime.recorder->write([&](format::JournalWriter& writer) { writer.append_note(left.note); });
    }
  }
}

// Until modules are seen as they are loaded.
[[gnu::constructor]] static void patch_first_modules() {
  const Unnoticed unnoticed;
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t, void*) {
        if (!starts_with_any(file_name(module->dlpi_name), std::array{"libmpi", "libopen-", "libuc", "libfabric"}))
          patch_cycle_counter(*module);
        return 0;
      },
      nullptr);
}

}  // namespace mpirr::journal
