// File descriptors with an owner. All are opened close-on-exec: a child gets only those that it is handed.
#pragma once

#include <chrono>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace mpirr {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int number) : number_(number) {}
  Fd(Fd&& other) noexcept : number_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept;
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd() { close(); }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  int release() { return std::exchange(number_, -1); }
  void close();

 private:
  int number_ = -1;
};

// A pipe, socket pair or pseudo-terminal. A pipe is written at `write_end` only; the others work both ways.
struct Channel {
  Fd read_end;
  Fd write_end;
};

Channel make_pipe();
Channel make_socket_pair();

Fd duplicate(int fd);

// Returns false, with errno set, unless every byte was written. Waits if `fd` is non-blocking.
bool write_all(int fd, std::string_view bytes);

// One read. The result is empty at the end of the input, and on an error.
std::string_view read_some(int fd, std::span<char> buffer);

std::string read_to_end(int fd);

// As many of the bytes as can be read.
std::string read_at(int fd, uint64_t offset, size_t size);

// `ulimit -f`. A write beyond it raises SIGXFSZ. Async-signal-safe.
uint64_t file_size_limit();

// False if `fd` has neither data nor a hang-up when the time is over.
bool wait_readable(int fd, std::chrono::milliseconds limit);

}  // namespace mpirr
