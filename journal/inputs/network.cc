// A replay contacts no host. The MPI library may still connect to itself, as some do while they start, and in a
// rerun to its peers.
#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "base/fd.h"
#include "journal/core/crossing.h"
#include "journal/core/input.h"
#include "journal/core/stop.h"
#include "journal/inputs/scratch_view.h"

namespace mpirr::journal {
namespace {

struct Endpoint {
  std::string host;
  uint16_t port = 0;
};

bool is_internet(const sockaddr* address, socklen_t size) {
  return address != nullptr && size >= sizeof(sockaddr_in) &&
         (address->sa_family == AF_INET || (address->sa_family == AF_INET6 && size >= sizeof(sockaddr_in6)));
}

Endpoint endpoint_of(const sockaddr* address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const auto* four = reinterpret_cast<const sockaddr_in*>(address);
  const auto* six = reinterpret_cast<const sockaddr_in6*>(address);
  const bool is_four = address->sa_family == AF_INET;
  inet_ntop(address->sa_family, is_four ? static_cast<const void*>(&four->sin_addr) : &six->sin6_addr, text.data(),
            text.size());
  return {text.data(), ntohs(is_four ? four->sin_port : six->sin6_port)};
}

// Only an address of this host can be bound.
bool is_this_host(const sockaddr* address, socklen_t size) {
  sockaddr_in6 any_port{};
  size = std::min<socklen_t>(size, sizeof any_port);
  std::memcpy(&any_port, address, size);
  any_port.sin6_port = 0;  // Both families keep it in the same place.
  const Fd probe(socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&any_port), size) == 0;
}

bool is_cut_off() { return runtime.replay != nullptr && !runs_live_library(); }

constinit std::mutex listeners_mutex;
std::vector<int>& listeners() {
  static auto* const descriptors = new std::vector<int>;
  return *descriptors;
}

bool listens_at(const sockaddr* address, socklen_t size) {
  const std::lock_guard lock(listeners_mutex);
  const Endpoint wanted = endpoint_of(address);
  return std::ranges::any_of(listeners(), [&](int descriptor) {
    sockaddr_in6 name{};
    socklen_t name_size = sizeof name;
    auto* const own = reinterpret_cast<sockaddr*>(&name);
    if (getsockname(descriptor, own, &name_size) != 0 || !is_internet(own, name_size)) return false;
    const auto [host, port] = endpoint_of(own);
    return port == wanted.port &&
           (host == wanted.host || ((host == "0.0.0.0" || host == "::") && is_this_host(address, size)));
  });
}

// Returns, with errno set, only if the replay can go on.
int refuse_connection(const sockaddr* address) {
  const bool by_program = input_mode() == Mode::kReplay;
  const auto recorded = by_program ? serve_input({InputKind::kProcess, "connect"}) : std::nullopt;
  if (recorded && recorded->result == -1 && recorded->error != EINPROGRESS)
    return static_cast<int>(recorded->deliver());
  const bool by_library = !current_thread.runs_program() && runtime.replay->rank_pid == 0;
  const OutsideProgram outside;
  const auto [host, port] = endpoint_of(address);
  if (recorded) {
    stop_replay(StopReason::kUnsupported,
                fmt::format("cannot replay the program's own connection to {} port {}", host, port));
  }
  if (by_library && runtime.replay->settings.startup) {
    stop_replay(StopReason::kNeedsPeer, fmt::format("the MPI library needs its peer at {} port {}", host, port));
  }
  errno = ENETUNREACH;
  return by_program && writes_journal() ? static_cast<int>(record_input({InputKind::kProcess, "connect"}, -1)) : -1;
}

}  // namespace

MPIRR_ENTRY(int, listen, (int descriptor, int backlog)) {
  if (is_cut_off()) {
    const std::lock_guard lock(listeners_mutex);
    listeners().push_back(descriptor);
  }
  return MPIRR_NEXT(listen)(descriptor, backlog);
}

MPIRR_ENTRY(int, connect, (int descriptor, const sockaddr* address, socklen_t size)) {
  const auto ask = [&] { return MPIRR_NEXT(connect)(descriptor, address, size); };
  if (!is_internet(address, size)) return ask();
  if (is_cut_off()) {
    return !current_thread.runs_program() && listens_at(address, size) ? ask() : refuse_connection(address);
  }
  const int result = take_input({InputKind::kProcess, "connect"}, ask);
  if (input_mode() == Mode::kRecord && runtime.claimed && (result == 0 || errno == EINPROGRESS)) {
    notify("the program opens a network connection of its own; a `calls` replay will stop there");
  }
  return result;
}

// Datagrams are lost, as they may be anyway.
MPIRR_ENTRY(ssize_t, sendto,
            (int descriptor, const void* data, size_t size, int flags, const sockaddr* address,
             socklen_t address_size)) {
  if (is_internet(address, address_size) && is_cut_off()) return static_cast<ssize_t>(size);
  return MPIRR_NEXT(sendto)(descriptor, data, size, flags, address, address_size);
}

MPIRR_ENTRY(ssize_t, sendmsg, (int descriptor, const msghdr* message, int flags)) {
  if (!is_cut_off() || !is_internet(static_cast<const sockaddr*>(message->msg_name), message->msg_namelen)) {
    return MPIRR_NEXT(sendmsg)(descriptor, message, flags);
  }
  size_t size = 0;
  for (const iovec& piece : std::span(message->msg_iov, message->msg_iovlen)) size += piece.iov_len;
  return static_cast<ssize_t>(size);
}

}  // namespace mpirr::journal
