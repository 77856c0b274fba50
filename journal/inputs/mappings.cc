// Mapped files and shared memory. A recording notes what the program itself shares, since another rank could write
// there unseen by either engine.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "format/layout.h"
#include "journal/core/crossing.h"
#include "journal/core/recorder.h"
#include "journal/core/stop.h"
#include "journal/inputs/descriptors.h"
#include "journal/inputs/opening.h"
#include "journal/inputs/scratch_view.h"
#include "journal/memory/heaps.h"

namespace mpirr::journal {
namespace {

constexpr int kMostNotedMappings = 1000;

// Also after the journal has ended, since the rr trace goes on.
bool notes_mappings() {
  return runtime.recorder != nullptr && runtime.mode != Mode::kInert && current_thread.runs_program();
}

void note_mapping(uint64_t device, uint64_t inode, off_t offset, size_t size, bool writable, const std::string& name) {
  static constinit std::atomic<int> noted;
  if (noted >= kMostNotedMappings) return;
  const std::string line =
      fmt::format("{} {} {} {} {} {}\n", device, inode, offset, size, writable ? 'w' : 'r', printable(name));
  if (!is_news(line)) return;
  ++noted;
  const std::string path = runtime.recorder->rank_directory() + '/' + std::string(format::kMappingsName);
  write_all(Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)).get(), line);
}

// A replay's segments are in its scratch view. It cannot reach a running job's, and those that MPICH 5 leaves behind
// when it is stopped go with the view.
std::string private_segment(const char* name) {
  return view::place_of(absolute_path(AT_FDCWD, fmt::format("/dev/shm/{}", name)), view::Layer::kHost);
}

}  // namespace

MPIRR_ENTRY_UNLISTED(void*, mmap, (void* place, size_t size, int protection, int flags, int descriptor, off_t offset)) {
  if ((flags & (MAP_SHARED | MAP_ANONYMOUS)) == MAP_SHARED) leave_private_copy(descriptor);
  const Fd stand_in = (flags & MAP_ANONYMOUS) == 0 ? stand_in_for_mapping(descriptor) : Fd();
  const Span hint = place == nullptr && (flags & (MAP_FIXED | MAP_32BIT)) == 0 ? place_for_mapping(size) : Span();
  if (hint.size != 0) place = hint.pointer();
  void* address = MPIRR_NEXT(mmap)(place, size, protection, flags, stand_in ? stand_in.get() : descriptor, offset);
  note_placed_mapping(hint, address);
  const bool shares_file = (flags & (MAP_SHARED | MAP_ANONYMOUS)) == MAP_SHARED;
  if (address == MAP_FAILED || !shares_file || !notes_mappings()) return address;
  const Unnoticed unnoticed;
  if (struct stat status{}; fstat(descriptor, &status) == 0) {
    note_mapping(status.st_dev, status.st_ino, offset, size, (protection & PROT_WRITE) != 0,
                 path_of_descriptor(descriptor));
  }
  return address;
}
MPIRR_ENTRY_ALIAS(mmap64, mmap);

// Named as in /proc/PID/maps. No file system has device 0.
MPIRR_ENTRY_UNLISTED(void*, shmat, (int segment, const void* place, int flags)) {
  void* address = MPIRR_NEXT(shmat)(segment, place, flags);
  if (address == MAP_FAILED || !notes_mappings()) return address;
  const Unnoticed unnoticed;
  shmid_ds status{};
  shmctl(segment, IPC_STAT, &status);
  note_mapping(0, static_cast<uint64_t>(segment), 0, status.shm_segsz, (flags & SHM_RDONLY) == 0,
               fmt::format("/SYSV{:08x}", static_cast<uint32_t>(status.shm_perm.__key)));
  return address;
}

MPIRR_ENTRY(int, shm_open, (const char* name, int flags, mode_t mode)) {
  if (runtime.replay == nullptr || runs_live_library()) return MPIRR_NEXT(shm_open)(name, flags, mode);
  const OutsideProgram outside;
  return open(private_segment(name).c_str(), flags | O_CLOEXEC, mode);
}

MPIRR_ENTRY(int, shm_unlink, (const char* name)) {
  if (runtime.replay == nullptr || runs_live_library()) return MPIRR_NEXT(shm_unlink)(name);
  const OutsideProgram outside;
  return unlink(private_segment(name).c_str());
}

}  // namespace mpirr::journal
