// Notes the memory that the program itself shares, through which another rank could write unseen by either engine.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "journal/control.h"
#include "journal/core/interpose.h"
#include "journal/core/recorder.h"
#include "journal/core/stop.h"

namespace mpirr::journal {
namespace {

// Also after the journal has ended, since the rr trace goes on.
bool notes_mappings() {
  return runtime.recorder != nullptr && runtime.mode != Mode::kInert && current_thread.runs_program();
}

void note_mapping(uint64_t device, uint64_t inode, bool writable, const std::string& name) {
  const std::string line = fmt::format("{} {} {} {}\n", device, inode, writable ? 'w' : 'r', printable(name));
  if (!is_news(line)) return;
  const std::string path = runtime.recorder->rank_directory() + '/' + std::string(kMappingsFileName);
  write_all(Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)).get(), line);
}

}  // namespace

MPIRR_INTERPOSE(void*, mmap, (void* place, size_t size, int protection, int flags, int descriptor, off_t offset)) {
  void* address = MPIRR_NEXT(mmap)(place, size, protection, flags, descriptor, offset);
  if (address == MAP_FAILED || (flags & (MAP_SHARED | MAP_ANONYMOUS)) != MAP_SHARED || !notes_mappings())
    return address;
  const ErrnoKeeper keeper;
  const OutsideProgram outside;
  if (struct stat status{}; fstat(descriptor, &status) == 0) {
    note_mapping(status.st_dev, status.st_ino, (protection & PROT_WRITE) != 0,
                 read_link(fmt::format("/proc/self/fd/{}", descriptor)));
  }
  return address;
}
MPIRR_ALIAS(mmap64, mmap);

// No file system has device 0.
MPIRR_INTERPOSE(void*, shmat, (int segment, const void* place, int flags)) {
  void* address = MPIRR_NEXT(shmat)(segment, place, flags);
  if (address == MAP_FAILED || !notes_mappings()) return address;
  const ErrnoKeeper keeper;
  const OutsideProgram outside;
  note_mapping(0, static_cast<uint64_t>(segment), (flags & SHM_RDONLY) == 0,
               fmt::format("System V segment {}", segment));
  return address;
}

}  // namespace mpirr::journal
