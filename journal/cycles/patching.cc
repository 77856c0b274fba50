#include "journal/cycles/patching.h"

#include <algorithm>
#include <span>

#include "base/text.h"
#include "base/x86.h"
#include "journal/core/recorder.h"
#include "journal/core/replayer.h"
#include "journal/cycles/reading.h"
#include "journal/cycles/search.h"
#include "journal/cycles/stubs.h"
#include "journal/cycles/traps.h"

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

void overwrite(const MpirrCycleSite& site, const std::array<char, 3>& bytes) {
  std::copy_n(bytes.begin(), site.size, reinterpret_cast<char*>(site.address));
}

// Adds to `sites` what it has patched.
bool place_jump(cycles::Stubs& stubs, Range instruction, uintptr_t limit, std::vector<MpirrCycleSite>& sites) {
  const auto place = [&](const std::optional<MpirrCycleSite>& jump) {
    if (jump) overwrite(sites.emplace_back(*jump), jump->patch);
    return jump.has_value();
  };
  if (place(stubs.add_jump(instruction, limit))) return true;
  const auto next = x86::decode(instruction.end, limit);
  if (!next || !next->is_movable || !place(stubs.add_detour({instruction.end, next->end}, limit))) return false;
  if (place(stubs.add_jump(instruction, limit))) return true;
  overwrite(sites.back(), sites.back().original);
  sites.pop_back();
  return false;
}

// Returns those that it had to leave.
std::vector<Range> patch(Range code, int protection, const std::vector<Range>& instructions) {
  if (instructions.empty() || !cycles::can_keep_registers() || !protect(code, protection | PROT_WRITE))
    return instructions;
  cycles::Stubs& stubs = patches().segments.emplace_back(Patches::Segment{code}).stubs;
  std::vector<MpirrCycleSite> sites;
  std::vector<Range> left;
  uintptr_t limit = code.end;
  // Backwards, since a jump may end in the bytes of the next. Those of a trap have yet to change.
  for (const Range& next : std::vector(instructions.rbegin(), instructions.rend())) {
    if (place_jump(stubs, next, limit, sites)) continue;
    if (const auto trap = runtime.started ? std::nullopt : stubs.add_trap(next)) {
      sites.push_back(*trap);
    } else {
      left.insert(left.begin(), next);
    }
    limit = next.begin;
  }
  const bool can_run = stubs.finish();
  for (const MpirrCycleSite& site : sites) {
    can_run ? patches().sites.push_back(site) : overwrite(site, site.original);
    if (!can_run || !site.is_trap()) continue;
    if (!cycles::has_traps() && (own_settings().scratch.empty() || !own_settings().new_directory.empty()))
      patches().unreported.push_back({std::string(cycles::kTrapsNote), false});
    cycles::add_trap(site, protection);
  }
  protect(code, protection);
  return can_run ? left : instructions;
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
  static const bool is_rank =
      settings.scratch.empty() || (!settings.is_child && executable_path() == settings.executable);
  return is_rank && !settings.passive;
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
    const int protection = PROT_READ | PROT_EXEC | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0);
    note_left(module, patch(code, protection, matches.certain), true);
    tell_debugger({});
  }
  if (runtime.started) report_unpatched_cycle_counter();
}

void report_unpatched_cycle_counter() {
  const Unnoticed unnoticed;
  for (const Patches::Omission& left : std::exchange(patches().unreported, {})) {
    if (writes_journal())
      runtime.recorder->write([&](format::JournalWriter& writer) { writer.append_note(left.note); });
    if (runtime.mode == Mode::kReplay && (left.depends_on_layout || !own_settings().exact)) {
      const auto recorded = read_or_stop([] { return runtime.replayer->journal().notes(); });
      if (std::ranges::count(recorded, left.note) == 0) warn_replay("in this replay, " + left.note);
    }
  }
}

}  // namespace mpirr::journal
