// What fork() does not copy, so that a checkpoint would share it with the rank that runs on: written files, the offsets
// and flags of open ones, shared memory, and what waits in pipes.
#pragma once

#include "debugger/machines/scratch_files.h"
#include "debugger/machines/tracee.h"

namespace mpirr::debugger {

class SharedState {
 public:
  struct Descriptor {
    int number = 0;
    int flags = 0;
    std::optional<off_t> offset;    // Nothing for a pipe, a socket or an eventfd, which was empty.
    std::optional<SavedFile> file;  // One that can change, and has no name among the scratch files.
  };
  struct Saved {
    ScratchFiles::Saved files;
    std::vector<Descriptor> descriptors;
    std::map<Address, std::string> memory;
  };

  explicit SharedState(const fs::path& scratch);

  // Nothing if there is too much, if the rank has children or unread bytes in a pipe, or before Linux 5.6.
  std::optional<Saved> save(const Tracee& rank);
  // For the rank that was saved, or a fork of it. If this fails, that rank is of no use.
  [[nodiscard]] bool restore(const Saved& saved, Tracee& rank);
  void clear() { files_.clear(); }

 private:
  bool save_descriptors(const Tracee& rank, Saved& saved, Allowance& allowance) const;

  ScratchFiles files_;
  std::set<std::pair<dev_t, ino_t>> inherited_;  // Open in mpirr itself, and so not the rank's own.
};

}  // namespace mpirr::debugger
