// Keeps a copy of the rank's standard output on its way to ours, on a thread of its own.
#pragma once

#include <cstdint>
#include <thread>

#include "base/disk_share.h"
#include "base/files.h"
#include "launcher/escort.h"

namespace mpirr::launcher {

class OutputCapture {
 public:
  // Without a `file` it only passes the output on. `escort` may be null.
  // `outlives_reader`: if our output breaks, go on copying, since the launcher has died and the rank's end is near.
  // Otherwise the rank finds its own output broken, as it would in a shell's pipeline.
  OutputCapture(const fs::path& file, uint64_t size_limit, bool outlives_reader, bool terminal, Escort* escort);
  ~OutputCapture() { finish(); }

  int rank_end() const { return channel_.write_end.get(); }

  // Call it once the rank has its end.
  void start();

  // Takes what has been written so far. Returns whether the copy is whole.
  bool finish();

 private:
  void copy();

  Fd file_;
  DiskShare disk_;
  uint64_t room_;
  bool outlives_reader_;
  Escort* escort_;
  Channel channel_;
  Channel stop_ = make_pipe();
  std::thread thread_;
};

}  // namespace mpirr::launcher
