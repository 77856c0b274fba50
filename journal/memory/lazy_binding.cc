#include "journal/memory/lazy_binding.h"

#include <sys/mman.h>

#include <cstring>
#include <string_view>

#include "journal/core/crossing.h"
#include "journal/core/modules.h"

namespace mpirr::journal {
namespace {

// In each form of _dl_runtime_resolve, once it has saved the registers: two arguments, and the call of _dl_fixup.
constexpr std::string_view kCallOfFixup = "\x48\x8b\x73\x10\x48\x8b\x7b\x08\xe8";

constinit uintptr_t fixup_address = 0;

}  // namespace

extern "C" void mpirr_fixup_aside();
MPIRR_CROSSING(mpirr_fixup_aside, mpirr_fixup);
__asm__(".hidden mpirr_fixup_aside");
extern "C" [[gnu::used]] uintptr_t mpirr_fixup(void* module, uintptr_t index) {
  return reinterpret_cast<uintptr_t (*)(void*, uintptr_t)>(fixup_address)(module, index);
}

void bind_lazily_aside() {
  for_each_module([](const dl_phdr_info& info) {
    for (const ElfW(Phdr) & segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
      if (info.dlpi_addr != _r_debug.r_ldbase || segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
      char* const code = reinterpret_cast<char*>(info.dlpi_addr + segment.p_vaddr);
      if (mprotect(code, segment.p_memsz, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) continue;
      const std::string_view text(code, segment.p_memsz - sizeof(int32_t));
      for (size_t at = 0; (at = text.find(kCallOfFixup, at)) != std::string_view::npos;) {
        at += kCallOfFixup.size();
        const auto next = reinterpret_cast<intptr_t>(code + at + sizeof(int32_t));
        int32_t distance = 0;
        std::memcpy(&distance, code + at, sizeof distance);
        if (fixup_address == 0) fixup_address = next + distance;
        const intptr_t own_distance = reinterpret_cast<intptr_t>(mpirr_fixup_aside) - next;
        if (fixup_address == static_cast<uintptr_t>(next + distance) && std::in_range<int32_t>(own_distance)) {
          std::memcpy(code + at, &own_distance, sizeof distance);
        }
      }
      mprotect(code, segment.p_memsz, PROT_READ | PROT_EXEC);
    }
    return true;
  });
}

}  // namespace mpirr::journal
