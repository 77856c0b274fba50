// gdb's remote protocol as bytes: framing, hex, and its own numbers for signals. mpirr speaks both sides of it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace mpirr::debugger {

// SIGPIPE must be blocked. A write to a peer that has gone is lost, and the next read finds that out.
class PacketStream {
 public:
  explicit PacketStream(Fd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }
  bool is_closed() const { return closed_; }
  void stop_acknowledging() { acknowledges_ = false; }

  // Two packets arrive together.
  void send(std::string_view packet, std::optional<std::string_view> second = std::nullopt);

  // A whole packet that has arrived, without waiting.
  std::optional<std::string> take();
  // Waits for more bytes.
  void fill();

  // Whether Ctrl-C has arrived, without waiting.
  bool take_interrupt();

 private:
  Fd socket_;
  std::string input_;
  bool acknowledges_ = true;
  bool closed_ = false;
};

std::string to_hex(std::string_view bytes);
std::string from_hex(std::string_view hex);

// Takes a hex number, and one separator after it, off the front of `text`. Throws if there is none.
uint64_t take_number(std::string_view& text);

// The reply to a qXfer read of `object`. `range` is "OFFSET,LENGTH".
std::string transfer_reply(std::string_view object, std::string_view range);
std::string unescape_binary(std::string_view data);

int to_gdb_signal(int signal);
int from_gdb_signal(int number);

}  // namespace mpirr::debugger
