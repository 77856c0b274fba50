#include "journal/mpi/objects/protected_memory.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/fd.h"
#include "base/interpose.h"
#include "journal/mpi/objects/exposure.h"

namespace mpirr::journal::mpi {
namespace {

// Calls visit(offset, size) for the part in each page, for as long as it returns true.
template <typename Visit>
bool all_pages(const std::byte* memory, size_t size, Visit visit) {
  for (size_t offset = 0; offset < size;) {
    const size_t part = std::min(size - offset, kPage - key_of(memory + offset) % kPage);
    if (!visit(offset, part)) return false;
    offset += part;
  }
  return true;
}

// As a debugger does. Lifting the protection would hide it from the program's other threads meanwhile.
bool read_by_force(Bytes memory, std::byte* copy) {
  const ErrnoKeeper keeper;
  const Fd file(open("/proc/self/mem", O_RDONLY | O_CLOEXEC));
  return pread(file.get(), copy, memory.size(), static_cast<off_t>(key_of(memory.data()))) == std::ssize(memory);
}

bool protect_page(const std::byte* address, int protection) {
  const ErrnoKeeper keeper;
  return mprotect(handle_of<void*>(key_of(address) / kPage * kPage), kPage, protection) == 0;
}

// The kernel adds 0 to a word of the page, atomically, or fails.
bool can_write(const std::byte* address) {
  const ErrnoKeeper keeper;
  uint32_t nobody = 0;
  return syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0L, key_of(address) / kPage * kPage,
                 FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 1)) >= 0;
}

}  // namespace

bool read_protected(Bytes memory, std::byte* copy) {
  return all_pages(memory.data(), memory.size(), [&](size_t offset, size_t size) {
    if (!can_read(&memory[offset])) return read_by_force(memory.subspan(offset, size), copy + offset);
    format::store_bytes(copy + offset, memory.subspan(offset, size));
    return true;
  });
}

bool can_read_protected(Bytes memory) {
  return all_pages(memory.data(), memory.size(), [&](size_t offset, size_t) {
    std::byte first{};
    return read_protected(memory.subspan(offset, 1), &first);
  });
}

// A replay may write to no file, and so not to /proc/self/mem.
bool write_protected(std::byte* memory, Bytes contents) {
  return all_pages(memory, contents.size(), [&](size_t offset, size_t size) {
    std::byte* const to = memory + offset;
    const bool is_protected = !can_write(to);
    const int protection = is_protected && !can_read(to) ? PROT_NONE : PROT_READ;
    if (is_protected && !protect_page(to, PROT_READ | PROT_WRITE)) return false;
    format::store_bytes(to, contents.subspan(offset, size));
    return !is_protected || protect_page(to, protection);
  });
}

}  // namespace mpirr::journal::mpi
