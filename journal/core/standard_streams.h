// The MPI library prints into the same stdio buffers as the program. These marks say where its part begins.
#pragma once

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>

#include "journal/core/position.h"
#include "journal/core/state.h"

// glibc's own two streams, whatever the program has assigned to `stdout` and `stderr`.
extern "C" FILE _IO_2_1_stdout_, _IO_2_1_stderr_;

namespace mpirr::journal {

struct StandardStream {
  FILE* file;
  std::atomic<uint64_t> flushed = 0;

  [[nodiscard]] uint64_t pending() const { return static_cast<uint64_t>(file->_IO_write_ptr - file->_IO_write_base); }
  [[nodiscard]] uint64_t printed() const { return flushed.load(std::memory_order_relaxed) + pending(); }
};

inline constinit std::array<StandardStream, 2> standard_streams = {{{&_IO_2_1_stdout_}, {&_IO_2_1_stderr_}}};

// The thread goes from the program's code to the MPI library's.
inline void mark_streams(ThreadState& thread) {
  thread.printed_by_program = {standard_streams[0].printed(), standard_streams[1].printed()};
}

// It comes back, and is still outside the program. What the library has left in a buffer would later pass for the
// program's. With several threads it may indeed be that.
inline void flush_library_text(const ThreadState& thread) {
  for (size_t i = 0; i < standard_streams.size(); ++i) {
    const StandardStream& stream = standard_streams[i];
    if (stream.pending() == 0 || stream.printed() == thread.printed_by_program[i] || mpirr_position.threads > 0)
      continue;
    const int error = errno;
    std::fflush(stream.file);
    errno = error;
  }
}

}  // namespace mpirr::journal
