#include "debugger/protocol/packets.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "format/journal_encoding.h"

namespace mpirr::debugger {
namespace {

constexpr char kInterruptByte = '\x03';
constexpr char kEscapeByte = '}';
constexpr char kEscapeMask = 0x20;
constexpr size_t kLongestPacket = 1 << 20;

// By Linux's number. 143 is gdb's "unknown", for SIGSTKFLT.
constexpr std::array kGdbSignals{0,  1,  2,  3,  4,  5,  6,  10, 8,  9,  30, 11, 31, 13, 14, 15, 143,
                                 20, 19, 17, 18, 21, 22, 16, 24, 25, 26, 27, 28, 23, 32, 12, 77};
constexpr int kLastSignal = 64;

std::string framed(std::string_view packet) {
  return fmt::format("${}#{:02x}", packet, static_cast<uint8_t>(std::accumulate(packet.begin(), packet.end(), 0)));
}

}  // namespace

void PacketStream::send(std::string_view packet, std::optional<std::string_view> second) {
  write_all(fd(), framed(packet) + (second ? framed(*second) : ""));
}

// Checksums are not verified, since every transport here is reliable.
std::optional<std::string> PacketStream::take() {
  input_.erase(0, input_.find('$'));
  const size_t end = input_.find('#');
  if (end == std::string::npos || input_.size() < end + 3) return std::nullopt;
  std::string packet = input_.substr(1, end - 1);
  input_.erase(0, end + 3);
  if (acknowledges_) write_all(fd(), "+");
  return packet;
}

void PacketStream::fill() {
  std::array<char, 16384> buffer;
  const std::string_view bytes = read_some(fd(), buffer);
  input_ += bytes;
  closed_ = closed_ || bytes.empty() || input_.size() > kLongestPacket;
}

bool PacketStream::take_interrupt() {
  if (!closed_ && wait_readable(fd(), {})) fill();
  const size_t at = input_.find(kInterruptByte);
  if (at >= input_.find('$')) return false;
  input_.erase(at, 1);
  return true;
}

std::string to_hex(std::string_view bytes) { return format::to_hexadecimal(format::text_bytes(bytes)); }

// The "xx" of a register without a value is read as 0.
std::string from_hex(std::string_view hex) {
  const auto digit = [](char c) { return c == 'x' ? 0 : (c & 0xf) + (c > '9' ? 9 : 0); };
  std::string bytes(hex.size() / 2, '\0');
  for (size_t i = 0; i < bytes.size(); ++i)
    bytes[i] = static_cast<char>(digit(hex[2 * i]) * 16 + digit(hex[2 * i + 1]));
  return bytes;
}

uint64_t take_number(std::string_view& text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, 16);
  if (error != std::errc()) throw Error("a packet has '{}' in place of a number", printable(text.substr(0, 20)));
  text.remove_prefix(std::min<size_t>(end - text.data() + 1, text.size()));
  return number;
}

std::string transfer_reply(std::string_view object, std::string_view range) {
  object.remove_prefix(std::min<uint64_t>(take_number(range), object.size()));
  const uint64_t length = take_number(range);
  std::string reply = object.size() > length ? "m" : "l";
  for (const char byte : object.substr(0, length)) {
    const bool is_special = byte == '$' || byte == '#' || byte == '*' || byte == kEscapeByte;
    if (is_special) reply += kEscapeByte;
    reply += is_special ? static_cast<char>(byte ^ kEscapeMask) : byte;
  }
  return reply;
}

std::string unescape_binary(std::string_view data) {
  std::string bytes;
  for (size_t i = 0; i < data.size(); ++i) {
    bytes += data[i] == kEscapeByte && i + 1 < data.size() ? static_cast<char>(data[++i] ^ kEscapeMask) : data[i];
  }
  return bytes;
}

int to_gdb_signal(int signal) {
  if (static_cast<size_t>(signal) < kGdbSignals.size()) return kGdbSignals[signal];
  return signal == kLastSignal ? 78 : signal + 12;
}

int from_gdb_signal(int number) {
  for (int signal = 1; signal <= kLastSignal; ++signal) {
    if (to_gdb_signal(signal) == number) return signal;
  }
  return 0;
}

}  // namespace mpirr::debugger
