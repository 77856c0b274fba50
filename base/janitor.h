// Removes a file or directory when its owner is done with it, even if that process is killed: what is made from a
// recording is large and private, and must not stay behind after Ctrl-C or a closed pipe.
#pragma once

#include "base/files.h"

namespace mpirr {

class Janitor {
 public:
  // Forks, so it is made before any thread.
  explicit Janitor(fs::path path);
  ~Janitor();

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  Fd lifeline_;
};

// A new, private one, under TMPDIR unless another parent is given.
class TemporaryDirectory : public Janitor {
 public:
  explicit TemporaryDirectory(const fs::path& parent = {});
};

// For reading and writing, under TMPDIR. Its space is given back when it is closed.
Fd make_nameless_file();

}  // namespace mpirr
