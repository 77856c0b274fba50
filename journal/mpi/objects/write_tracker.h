// Finds the pages of a range that this process has written to, itself or in a system call, without reading them.
//
// The kernel protects each page, and at a write lifts the protection by itself, so the program gets no signal and no
// EFAULT. That takes Linux 6.7 and no privilege. All of this needs the state's lock.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "journal/mpi/objects/regions.h"

namespace mpirr::journal::mpi {

class WriteTracker {
 public:
  // Nothing if the kernel cannot do it, or refuses as it does in Docker. No page may be tracked twice.
  static std::optional<WriteTracker> start(Bytes memory);

  // Whole pages, written since the last time. Nothing if the tracking has broken down.
  std::optional<std::vector<Bytes>> take_written();

  // Another process may lift a protection, after which our own writes to that page cause no fault.
  void distrust_faults() { trusts_faults_ = false; }
  void scan_next_time() { faults_ = -1; }

 private:
  WriteTracker(uintptr_t begin, uintptr_t end) : begin_(begin), end_(end) {}

  uintptr_t begin_;
  uintptr_t end_;
  long faults_ = -1;  // Of the process, before the last scan.
  bool trusts_faults_ = true;
};

}  // namespace mpirr::journal::mpi
