// Unwinding takes microseconds. But a binding's frames have the same size each time, so the place on the stack where
// the program's return address lay is remembered, and believed whenever it holds an address that unwinding has found.

#include "journal/mpi/modes/call_site.h"

#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <string_view>

#include "base/installation.h"
#include "journal/mpi/bindings.h"

namespace mpirr::journal::mpi {
namespace {

// Each value evicts whichever had its place. Needs no lock.
class WordCache {
 public:
  [[nodiscard]] Word get(Word key) const { return places_[place(key)].load(std::memory_order_relaxed); }
  void put(Word key, Word value) { places_[place(key)].store(value, std::memory_order_relaxed); }

 private:
  static constexpr int kBits = 11;
  static size_t place(Word key) { return key * 0x9e3779b97f4a7c15 >> (64 - kBits); }

  std::array<std::atomic<Word>, 1 << kBits> places_{};
};

constexpr int kDepthBits = 9;
constexpr Word kMaxDepth = (1 << kDepthBits) - 1;

WordCache program_sites;  // Addresses known to be outside the bindings.
WordCache binding_sites;  // Addresses inside, above how many words up the stack the program's return address was.

// Our own libraries count, since they stand in front of a few Fortran entries.
bool is_binding(std::string_view path) { return is_own_library(path) || is_mpi_binding(path); }

bool in_binding(Word address) {
  const auto holds_it = [](dl_phdr_info* object, size_t, void* wanted) -> int {
    return is_binding(object->dlpi_name) &&
           std::any_of(object->dlpi_phdr, object->dlpi_phdr + object->dlpi_phnum, [&](const ElfW(Phdr) & segment) {
             return segment.p_type == PT_LOAD &&
                    *static_cast<Word*>(wanted) - object->dlpi_addr - segment.p_vaddr < segment.p_memsz;
           });
  };
  return dl_iterate_phdr(holds_it, &address) != 0;
}

struct Walk {
  Word binding_site = 0;
  bool reached_binding = false;
  Word site = 0;
  const Word* stack = nullptr;  // The program's stack pointer at that site.
};

_Unwind_Reason_Code visit_frame(_Unwind_Context* frame, void* data) {
  Walk& walk = *static_cast<Walk*>(data);
  const Word address = _Unwind_GetIP(frame);
  walk.reached_binding |= address == walk.binding_site;
  if (!walk.reached_binding || in_binding(address)) return _URC_NO_REASON;
  walk.site = address;
  walk.stack = reinterpret_cast<const Word*>(_Unwind_GetCFA(frame));
  return _URC_END_OF_STACK;
}

[[gnu::noinline]] Word find_site(Word site, const Word* stack) {
  if (const Word known = binding_sites.get(site); known >> kDepthBits == site) {
    const Word candidate = stack[known & kMaxDepth];
    if (candidate != 0 && program_sites.get(candidate) == candidate) return candidate;
  }
  if (!in_binding(site)) {
    program_sites.put(site, site);
    return site;
  }
  Walk walk{site};
  _Unwind_Backtrace(visit_frame, &walk);
  if (walk.site == 0) return site;
  program_sites.put(walk.site, walk.site);
  Word depth = walk.stack - stack;
  while (depth > 0 && depth <= kMaxDepth && stack[--depth] != walk.site) continue;
  if (depth <= kMaxDepth) binding_sites.put(site, site << kDepthBits | depth);
  return walk.site;
}

}  // namespace

const void* program_site(const Entry& entry) {
  const auto site = reinterpret_cast<Word>(entry.site);
  return program_sites.get(site) == site ? entry.site : reinterpret_cast<const void*>(find_site(site, entry.stack));
}

}  // namespace mpirr::journal::mpi
