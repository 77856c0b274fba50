// The files that a replayed rank has written: one tree in the scratch directory, which all copies of the rank use in
// turn.
#pragma once

#include <sys/stat.h>

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "base/files.h"

namespace mpirr::debugger {

using Inodes = std::set<ino_t>;

// How many bytes one checkpoint may still keep.
class Allowance {
 public:
  explicit Allowance(uint64_t bytes) : left_(bytes) {}

  [[nodiscard]] bool spend(uint64_t bytes) {
    if (bytes > left_) return false;
    left_ -= bytes;
    return true;
  }

 private:
  uint64_t left_;
};

// One file, directory or symbolic link as it was.
struct SavedFile {
  static std::optional<SavedFile> save(const fs::path& path, const struct stat& status, Allowance& allowance);
  // Makes it if it is not there, and otherwise keeps its inode.
  void restore(const fs::path& path) const;

  struct stat status {};
  std::string content;  // Or a link's target.
};

class ScratchFiles {
 public:
  struct Saved {
    std::map<std::string, SavedFile> files;
    // Of those that the rank has open, has mapped or works in. A new file with the same content would not do for it.
    std::shared_ptr<Inodes> held = std::make_shared<Inodes>();
  };

  explicit ScratchFiles(fs::path scratch);

  // Nothing if there is too much.
  std::optional<Saved> save(const Inodes& in_use, Allowance& allowance);
  // False if another copy of the rank has removed a held file, since Linux gives such a file no name again.
  [[nodiscard]] bool restore(const Saved& saved);
  // Before a rank starts, as that removes all it finds.
  void clear() { take_out_others(Saved()); }

 private:
  using Listing = std::map<std::string, struct stat>;  // A directory sorts before what it holds.

  Listing list() const;
  void take_out_others(const Saved& wanted);
  fs::path shelved(ino_t inode) const { return shelf_ / std::to_string(inode); }

  fs::path scratch_;
  fs::path shelf_;  // Held files wait here while a copy runs that does not know them.
  std::vector<std::weak_ptr<const Inodes>> holders_;
};

}  // namespace mpirr::debugger
