#include "journal/memory/plugs.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <span>

namespace mpirr::journal {

// By number, since these are nothing for the MPI library's memory hooks.
void Plugs::fill_down_to(uintptr_t floor) {
  for (size_t size = size_t{1} << 42; size >= kPageSize && count_ < plugs_.size();) {
    const long plug = syscall(SYS_mmap, nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (plug == -1) return pull();
    if (static_cast<uintptr_t>(plug) >= floor) {
      plugs_[count_++] = {static_cast<uintptr_t>(plug), size};
    } else {
      syscall(SYS_munmap, plug, size);
      size /= 2;
    }
  }
}

void Plugs::pull() {
  for (const Span& plug : std::span(plugs_).first(std::exchange(count_, 0))) syscall(SYS_munmap, plug.begin, plug.size);
}

bool Plugs::cover(Span span) const {
  size_t covered = 0;
  for (const Span& plug : std::span(plugs_).first(count_)) {
    const uintptr_t begin = std::max(plug.begin, span.begin);
    covered += std::max(std::min(plug.end(), span.end()), begin) - begin;
  }
  return covered == span.size;
}

}  // namespace mpirr::journal
