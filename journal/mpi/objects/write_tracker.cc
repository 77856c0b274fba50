#include "journal/mpi/objects/write_tracker.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "base/fd.h"
#include "base/interpose.h"
#include "journal/mpi/objects/exposure.h"

namespace mpirr::journal::mpi {
namespace {

// From the headers of Linux 6.7, which few build machines have.
constexpr int kUserModeOnly = 1;
constexpr uint64_t kProtectUnpopulated = 1 << 13;
constexpr uint64_t kProtectAsynchronously = 1 << 15;
constexpr uint64_t kPageIsWritten = 1 << 1;
constexpr uint64_t kProtectMatching = 1 << 0;
constexpr uint64_t kFailUnlessTracked = 1 << 1;

struct PageRun {
  uint64_t start, end, categories;
};
struct PageScan {
  uint64_t size = sizeof(PageScan);
  uint64_t flags = kProtectMatching | kFailUnlessTracked;
  uint64_t start = 0, end = 0, walk_end = 0;
  PageRun* runs = nullptr;
  uint64_t run_capacity = 0, max_pages = 0;
  uint64_t inverted = 0, required = kPageIsWritten, any_of = 0, returned = kPageIsWritten;
};
constexpr unsigned long kPagemapScan = _IOWR('f', 16, PageScan);

// Both stay open, for all windows.
int fault_descriptor = -1;
int page_map = -1;

// Clear of the numbers that the program's own files get, which a replay should repeat.
int set_aside(const Fd& descriptor) {
  constexpr int kLowestNumber = 512;
  const int high = fcntl(descriptor.get(), F_DUPFD_CLOEXEC, kLowestNumber);
  return high >= 0 ? high : fcntl(descriptor.get(), F_DUPFD_CLOEXEC, 0);
}

bool open_descriptors() {
  const Fd faults(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | kUserModeOnly)));
  uffdio_api wanted{.api = UFFD_API, .features = kProtectUnpopulated | kProtectAsynchronously};
  if (!faults || ioctl(faults.get(), UFFDIO_API, &wanted) != 0) return false;
  fault_descriptor = set_aside(faults);
  page_map = set_aside(Fd(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)));
  return true;
}

long count_faults() {
  rusage usage{};
  return getrusage(RUSAGE_SELF, &usage) == 0 ? usage.ru_minflt + usage.ru_majflt : -1;
}

}  // namespace

std::optional<WriteTracker> WriteTracker::start(Bytes memory) {
  const ErrnoKeeper keeper;
  static const bool is_possible = open_descriptors();
  WriteTracker tracker(key_of(memory.data()) / kPage * kPage, (key_of(&memory.back()) / kPage + 1) * kPage);
  uffdio_register wanted{.range = {tracker.begin_, tracker.end_ - tracker.begin_}, .mode = UFFDIO_REGISTER_MODE_WP};
  // The first scan protects all pages.
  if (!is_possible || ioctl(fault_descriptor, UFFDIO_REGISTER, &wanted) != 0 || !tracker.take_written()) return {};
  return tracker;
}

std::optional<std::vector<Bytes>> WriteTracker::take_written() {
  const ErrnoKeeper keeper;
  std::vector<Bytes> written;
  // A scan walks the page tables, whereas the first write to a protected page counts as a fault.
  const long faults = trusts_faults_ ? count_faults() : -1;
  if (std::exchange(faults_, faults) == faults && faults != -1) return written;

  std::array<PageRun, 64> runs;
  for (PageScan scan{.start = begin_, .end = end_, .runs = runs.data(), .run_capacity = runs.size()}; scan.start < end_;
       scan.start = scan.walk_end) {
    const int count = ioctl(page_map, kPagemapScan, &scan);
    if (count < 0 || scan.walk_end <= scan.start) return std::nullopt;
    for (const PageRun& run : std::span(runs).first(count)) {
      written.emplace_back(handle_of<const std::byte*>(run.start), run.end - run.start);
    }
  }
  return written;
}

}  // namespace mpirr::journal::mpi
