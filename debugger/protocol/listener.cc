#include "debugger/protocol/listener.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

namespace mpirr::debugger {
namespace {

// The kernel's tables name the owner of the socket at the other end. An IPv6 socket may reach 127.0.0.1 too.
bool is_from_own_user(const sockaddr_in& peer, uint16_t own_port) {
  constexpr size_t kLocal = 1, kRemote = 2, kOwner = 7;
  const std::string from = fmt::format("{:08X}:{:04X}", peer.sin_addr.s_addr, ntohs(peer.sin_port));
  const std::string to = fmt::format("{:08X}:{:04X}", htonl(INADDR_LOOPBACK), own_port);
  const std::string tables =
      read_system_file("/proc/net/tcp").value_or("") + read_system_file("/proc/net/tcp6").value_or("");
  for (const std::string_view line : split(tables, '\n')) {
    const std::vector<std::string_view> fields = split(line, ' ');
    if (fields.size() > kOwner && fields[kLocal].ends_with(from) && fields[kRemote].ends_with(to)) {
      return parse_integer<uid_t>(fields[kOwner]) == geteuid();
    }
  }
  return false;
}

}  // namespace

Listener::Listener(std::optional<uint16_t> port)
    : socket_(socket(port ? AF_INET : AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  if (port) {
    sockaddr_in address{AF_INET, htons(*port), {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    const int yes = 1;
    setsockopt(fd(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    setsockopt(fd(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    if (bind(fd(), reinterpret_cast<sockaddr*>(&address), size) != 0) {
      throw Error("cannot listen on port {}: {}; choose another, or 0 for any", *port, error_text(errno));
    }
    getsockname(fd(), reinterpret_cast<sockaddr*>(&address), &size);
    port_ = ntohs(address.sin_port);
    address_ = fmt::format("127.0.0.1:{}", port_);
  } else {
    // By way of /proc the name is short enough for a socket and safe in a gdb command, whatever TMPDIR is.
    directory_handle_ = Fd(open(directory_.emplace().path().c_str(), O_PATH | O_CLOEXEC));
    address_ = fmt::format("/proc/{}/fd/{}/gdb", getpid(), directory_handle_.get());
    sockaddr_un address{AF_UNIX};
    address_.copy(address.sun_path, sizeof address.sun_path - 1);
    if (bind(fd(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
      throw system_error("cannot make a socket in {}", directory_->path().string());
    }
  }
}

void Listener::open_up() const {
  if (listen(fd(), 1) != 0) throw system_error("cannot listen on {}", address_);
}

Fd Listener::accept() const {
  sockaddr_in peer{};
  socklen_t size = sizeof peer;
  Fd connection(accept4(fd(), reinterpret_cast<sockaddr*>(&peer), &size, SOCK_CLOEXEC));
  return port_ == 0 || is_from_own_user(peer, port_) ? std::move(connection) : Fd();
}

}  // namespace mpirr::debugger
