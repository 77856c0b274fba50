// PMI's two wire formats, on plain bytes.
//
//   PMI-1: cmd=get kvsname=job key=card\n       (a spawn request is many lines, from mcmd= to endcmd)
//   PMI-2:     24cmd=kvs-get;key=card;...       (six characters give the length of the rest)
//
// Each message shows its own format, as Hydra assumes too. A message keeps its bytes, so that what the proxy only
// passes on arrives unchanged, whatever dialect the two ends speak.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace mpirr::pmi {

// The size of Hydra's own buffer.
inline constexpr size_t kMessageSizeLimit = 64 * 1024;

enum class Wire { Pmi1, Pmi2 };

using Fields = std::vector<std::pair<std::string, std::string>>;

class Message {
 public:
  // The first field is the command.
  Message(Wire wire, Fields fields);

  // Throws unless `bytes` is exactly one message.
  static Message decode(std::string_view bytes);

  Wire wire() const { return wire_; }
  const std::string& bytes() const { return bytes_; }
  const Fields& fields() const { return fields_; }
  const std::string& command() const { return fields_.front().second; }
  std::optional<std::string> get(std::string_view key) const;

  // A copy with that field set.
  Message with(std::string_view key, std::string_view value) const;

  // One printable line of bounded length, for the user.
  std::string describe() const;

 private:
  Message(Wire wire, Fields fields, std::string_view bytes) : wire_(wire), fields_(std::move(fields)), bytes_(bytes) {}

  Wire wire_;
  Fields fields_;
  std::string bytes_;
};

// Cuts a stream into messages, however its bytes arrive.
class Decoder {
 public:
  void feed(std::string_view bytes);

  // Nothing until a message is whole. Throws on one that is malformed or overlong, and keeps its bytes.
  std::optional<Message> next();

  // What next() has not returned.
  std::string take_rest();

 private:
  std::string buffer_;
  size_t consumed_ = 0;
};

}  // namespace mpirr::pmi
