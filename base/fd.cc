#include "base/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/error.h"

namespace mpirr {

Fd& Fd::operator=(Fd&& other) noexcept {
  const Fd replaced(std::exchange(number_, other.release()));
  return *this;
}

void Fd::close() {
  if (number_ >= 0) ::close(release());
}

Channel make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_error("cannot make a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

Channel make_socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw system_error("cannot make a socket pair");
  }
  return {Fd(ends[0]), Fd(ends[1])};
}

Fd duplicate(int fd) {
  Fd copy(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  if (!copy) throw system_error("cannot use file descriptor {}", fd);
  return copy;
}

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd writable{.fd = fd, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

std::string_view read_some(int fd, std::span<char> buffer) {
  const ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer.data(), buffer.size()));
  return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))};
}

std::string read_to_end(int fd) {
  std::string bytes;
  std::array<char, 16384> buffer{};
  for (auto piece = read_some(fd, buffer); !piece.empty(); piece = read_some(fd, buffer)) bytes += piece;
  return bytes;
}

std::string read_at(int fd, uint64_t offset, size_t size) {
  std::string bytes(size, '\0');
  size_t done = 0;
  for (ssize_t got = 1; got > 0 && done < size; done += std::max<ssize_t>(got, 0)) {  // One call reads 2 GiB at most.
    got = pread(fd, &bytes[done], size - done, static_cast<off_t>(offset + done));
  }
  bytes.resize(done);
  return bytes;
}

uint64_t file_size_limit() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_FSIZE, &limit);
  return limit.rlim_cur;
}

bool wait_readable(int fd, std::chrono::milliseconds limit) {
  pollfd readable{.fd = fd, .events = POLLIN};
  const auto milliseconds = static_cast<int>(std::clamp<int64_t>(limit.count(), 0, INT_MAX));
  return TEMP_FAILURE_RETRY(poll(&readable, 1, milliseconds)) > 0;
}

}  // namespace mpirr
