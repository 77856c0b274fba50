#include "pmi_proxy/launcher_link.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <memory>

#include "base/error.h"

namespace mpirr::pmi {
namespace {

constexpr std::chrono::seconds kLongestReply{120};

// A wrapper may have closed the socket, and a shell started by an old job may still have the variable.
bool is_socket(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode);
}

Fd connect_to_port(const std::string& host_and_port) {
  const size_t colon = host_and_port.rfind(':');
  const addrinfo wanted{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(host_and_port.substr(0, colon).c_str(), &host_and_port[colon + 1], &wanted, &found)) {
    throw Error("cannot find the launcher at PMI_PORT={}: {}", host_and_port, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(found, freeaddrinfo);
  for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
    Fd connection(socket(address->ai_family, address->ai_socktype | SOCK_CLOEXEC, 0));
    if (!connection || connect(connection.get(), address->ai_addr, address->ai_addrlen) != 0) continue;
    const int on = 1;
    setsockopt(connection.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return connection;
  }
  throw system_error("cannot reach the launcher at PMI_PORT={}", host_and_port);
}

}  // namespace

std::optional<LauncherLink> LauncherLink::open(Environment& environment) {
  if (const auto fd = environment.get_integer("PMI_FD"); fd && is_socket(*fd)) {
    fcntl(*fd, F_SETFD, FD_CLOEXEC);
    return LauncherLink(Fd(*fd));
  }
  const auto port = environment.get("PMI_PORT");
  if (!port || !environment.has("PMI_ID")) return std::nullopt;
  LauncherLink link(connect_to_port(*port));
  link.introduce(environment);
  return link;
}

void LauncherLink::introduce(Environment& environment) {
  send({Wire::Pmi1, {{"cmd", "initack"}, {"pmiid", environment.get("PMI_ID").value_or("")}}});
  // The acknowledgement, and then the size, the rank and a debug level.
  for (int line = 0; line < 4; ++line) {
    const Message reply = receive();
    if (const auto size = reply.get("size")) environment.set("PMI_SIZE", *size);
    if (const auto rank = reply.get("rank")) environment.set("PMI_RANK", *rank);
  }
  environment.set("PMI_FD", std::to_string(fd()));
}

std::string LauncherLink::ask_job_name() {
  send({Wire::Pmi1, {{"cmd", "get_my_kvsname"}}});
  const Message reply = receive();
  if (auto name = reply.get("kvsname")) return *name;
  throw Error("the launcher did not name the job; it replied '{}'", reply.describe());
}

void LauncherLink::finalize_if_used() {
  if (!used_) return;
  send({Wire::Pmi1, {{"cmd", "finalize"}}});
  // Left unread, the reply would turn our close into a reset, which Hydra takes for a failure.
  std::array<char, 256> reply{};
  if (wait_readable(fd(), kLongestReply)) read_some(fd(), reply);
}

// A launcher that is gone needs no message, and receive() reports it where a reply matters.
void LauncherLink::send(const Message& message) {
  used_ = true;
  ::send(fd(), message.bytes().data(), message.bytes().size(), MSG_NOSIGNAL);
}

Message LauncherLink::receive() {
  std::array<char, 1024> buffer{};
  while (true) {
    if (std::optional<Message> reply = replies_.next()) return *reply;
    const std::string_view bytes = wait_readable(fd(), kLongestReply) ? read_some(fd(), buffer) : "";
    if (bytes.empty()) throw Error("the launcher does not answer on its PMI socket; see its own messages");
    replies_.feed(bytes);
  }
}

}  // namespace mpirr::pmi
