// What a fork of a replayed rank shares with the original: the offsets of its open files, and the scratch view.
#pragma once

#include <sys/stat.h>

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/files.h"

namespace mpirr::debugger {

class FileState {
 public:
  // Nothing if there is too much to keep, or the kernel lacks pidfd_getfd (before Linux 5.6).
  static std::optional<FileState> capture(pid_t pid, const fs::path& scratch);

  void restore() const;

 private:
  struct Written {
    Fd file;  // The rank may hold it open, whatever has become of its name.
    std::string content;
    struct stat status {};
  };

  bool capture_offsets(pid_t pid);
  bool capture_view();
  std::vector<fs::directory_entry> list_view() const;

  fs::path scratch_;
  std::vector<std::pair<Fd, off_t>> offsets_;
  std::set<fs::path> directories_;
  std::map<fs::path, Written> files_;
};

}  // namespace mpirr::debugger
