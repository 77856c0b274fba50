#include "debugger/travel/cycle_sites.h"

#include <algorithm>

namespace mpirr::debugger {

void CycleSites::set_addresses(Address table, Address hook) {
  table_address_ = table;
  hook_ = hook;
  forget();
}

const CycleSites::Table& CycleSites::table() {
  constexpr uint64_t kMostSites = 1 << 20;
  if (table_) return *table_;
  const auto head = table_address_ != 0 ? machine_.read_value<MpirrCycleSites>(table_address_) : MpirrCycleSites{};
  Table& found = table_.emplace(Table{.busy = {head.busy_begin, head.busy_end}});
  if (head.count == 0 || head.count > kMostSites) return found;
  const std::string bytes = machine_.read(reinterpret_cast<Address>(head.sites), head.count * sizeof(MpirrCycleSite));
  found.sites.resize(bytes.size() / sizeof(MpirrCycleSite));
  bytes.copy(reinterpret_cast<char*>(found.sites.data()), found.sites.size() * sizeof(MpirrCycleSite));
  std::ranges::sort(found.sites, {}, &MpirrCycleSite::address);
  return found;
}

std::vector<MpirrCycleSite> CycleSites::sites_in(Span span) {
  const std::vector<MpirrCycleSite>& all = table().sites;
  std::vector<MpirrCycleSite> found;
  const auto end_of = [](const MpirrCycleSite& site) { return site.address + site.jump_size; };
  for (auto site = std::ranges::upper_bound(all, span.begin, {}, end_of); site != all.end() && site->address < span.end;
       ++site) {
    // Its library may have been unloaded.
    const std::string_view patch(site->patch.data(), std::min<size_t>(site->size, site->patch.size()));
    if (machine_.read(site->address, site->size) == patch) found.push_back(*site);
  }
  return found;
}

std::string CycleSites::read(Address address, size_t size) {
  std::string bytes = machine_.read(address, size);
  for (const MpirrCycleSite& site : sites_in({address, address + bytes.size()})) {
    for (size_t i = 0; i < site.size; ++i) {
      if (const size_t at = site.address + i - address; at < bytes.size()) bytes[at] = site.original[i];
    }
  }
  return bytes;
}

// From the top, since a guard is a breakpoint too, and sites can be adjacent.
std::set<Address> CycleSites::with_guards(std::set<Address> breakpoints) {
  for (auto next = breakpoints.end(); next != breakpoints.begin();) {
    --next;
    for (const MpirrCycleSite& site : sites_in({*next, *next + 1})) breakpoints.insert(site.address);
  }
  return breakpoints;
}

bool CycleSites::is_guarded(Address address, const std::set<Address>& breakpoints) {
  return site_at(address) && with_guards({breakpoints.upper_bound(address), breakpoints.end()}).contains(address);
}

std::optional<MpirrCycleSite> CycleSites::site_at(Address pc) {
  const std::vector<MpirrCycleSite> sites = sites_in({pc, pc + 1});
  return !sites.empty() && sites.back().address == pc ? std::optional(sites.back()) : std::nullopt;
}

Stop CycleSites::run(Resume resume, ThreadId thread, Address pc) {
  if (pc == hook_ || resume.is_backward) forget();
  std::erase_if(resume.breakpoints, [&](Address address) { return table().busy.holds(address); });
  const bool stays = resume.breakpoints.contains(pc);
  resume.breakpoints = with_guards(std::move(resume.breakpoints));
  if (resume.is_backward) {
    // rr runs forwards on its way back, past all guards. So the rank stops at the site instead.
    std::erase_if(resume.breakpoints, [&](Address at) {
      const std::vector<MpirrCycleSite> sites = sites_in({at, at + 1});
      return !sites.empty() && sites.front().address != at;
    });
    forget();
    return machine_.run(resume);
  }
  if (hook_ != 0) resume.breakpoints.insert(hook_);
  if (!stays && resume.breakpoints.contains(pc)) {
    const auto site = site_at(pc);
    std::erase_if(resume.breakpoints, [&](Address at) { return at - pc < (site ? site->jump_size : 1); });
    resume.step = thread;
    resume.is_counting = false;
  }
  return machine_.run(resume);
}

}  // namespace mpirr::debugger
