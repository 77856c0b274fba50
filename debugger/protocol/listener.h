// Where gdb connects. Whoever does can run code as this user, so nobody else may.
#pragma once

#include <optional>
#include <string>

#include "base/fd.h"
#include "base/janitor.h"

namespace mpirr::debugger {

class Listener {
 public:
  // On that port of the loopback interface, or any free one for 0. With none, on a socket in a private directory.
  explicit Listener(std::optional<uint16_t> port);

  int fd() const { return socket_.get(); }
  // For gdb's `target` command.
  const std::string& address() const { return address_; }

  // Until then, connections are refused.
  void open_up() const;
  // Empty if the connection was another user's.
  Fd accept() const;

 private:
  std::optional<TemporaryDirectory> directory_;
  Fd directory_handle_;
  Fd socket_;
  uint16_t port_ = 0;
  std::string address_;
};

}  // namespace mpirr::debugger
