#include "pmi_proxy/codec.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace mpirr::pmi {
namespace {

constexpr size_t kLengthField = 6;
constexpr size_t kShownBytes = 160;
constexpr std::string_view kSpawnStart = "mcmd=";
constexpr std::string_view kSpawnEnd = "\nendcmd\n";

std::string excerpt(std::string_view bytes) {
  return printable(trim(bytes.substr(0, kShownBytes))) + (bytes.size() > kShownBytes ? "..." : "");
}

Error overlong(std::string_view bytes) {
  return Error("a PMI message is longer than {} bytes: {}", kMessageSizeLimit, excerpt(bytes));
}

Wire wire_of(std::string_view bytes) { return contains("0123456789 ", bytes.substr(0, 1)) ? Wire::Pmi2 : Wire::Pmi1; }

// Of the first message in `bytes`, if it is whole.
std::optional<size_t> message_size(std::string_view bytes) {
  if (wire_of(bytes) == Wire::Pmi2) {
    if (bytes.size() < kLengthField) return std::nullopt;
    // Hydra pads it on the left, Slurm on the right.
    const auto length = parse_integer<size_t>(trim(bytes.substr(0, kLengthField)));
    if (!length) throw Error("a PMI-2 message has no length: {}", excerpt(bytes.substr(0, kLengthField)));
    if (kLengthField + *length > kMessageSizeLimit) throw overlong(bytes.substr(0, kLengthField));
    return kLengthField + *length <= bytes.size() ? std::optional(kLengthField + *length) : std::nullopt;
  }
  const std::string_view terminator = bytes.starts_with(kSpawnStart) ? kSpawnEnd : "\n";
  const size_t end = bytes.substr(0, kMessageSizeLimit).find(terminator);
  if (end != std::string_view::npos) return end + terminator.size();
  if (bytes.size() >= kMessageSizeLimit) throw overlong(bytes);
  return std::nullopt;
}

Fields split_fields(std::string_view text, char separator) {
  Fields fields;
  for (const std::string_view piece : split(text, separator)) {
    // A value may hold '=' itself. Launchers differ on whether it may hold the separator; here it may.
    if (const size_t equals = piece.find('='); equals != std::string_view::npos) {
      fields.emplace_back(piece.substr(0, equals), piece.substr(equals + 1));
    } else if (!fields.empty()) {
      (fields.back().second += separator) += piece;
    }
  }
  return fields;
}

Fields parse_fields(std::string_view message) {
  Fields fields;
  if (wire_of(message) == Wire::Pmi2) {
    fields = split_fields(message.substr(kLengthField), ';');
  } else if (message.starts_with(kSpawnStart)) {
    fields = split_fields(message.substr(0, message.size() - kSpawnEnd.size()), '\n');
  } else {
    fields = split_fields(message.substr(0, message.size() - 1), ' ');
  }
  if (fields.empty() || (fields[0].first != "cmd" && fields[0].first != "mcmd") || fields[0].second.empty()) {
    throw Error("a PMI message has no command: {}", excerpt(message));
  }
  return fields;
}

std::string encode(Wire wire, const Fields& fields) {
  std::string body;
  for (const auto& [key, value] : fields) body += fmt::format("{}={}{}", key, value, wire == Wire::Pmi1 ? ' ' : ';');
  if (wire == Wire::Pmi2) return fmt::format("{:>{}}{}", body.size(), kLengthField, body);
  body.back() = '\n';
  return body;
}

}  // namespace

Message::Message(Wire wire, Fields fields) : wire_(wire), fields_(std::move(fields)), bytes_(encode(wire, fields_)) {}

Message Message::decode(std::string_view bytes) {
  if (bytes.empty() || message_size(bytes) != bytes.size()) throw Error("not one PMI message: {}", excerpt(bytes));
  return {wire_of(bytes), parse_fields(bytes), bytes};
}

std::optional<std::string> Message::get(std::string_view key) const {
  const auto field = std::ranges::find(fields_, key, &Fields::value_type::first);
  return field == fields_.end() ? std::nullopt : std::optional(field->second);
}

Message Message::with(std::string_view key, std::string_view value) const {
  Fields fields = fields_;
  if (const auto field = std::ranges::find(fields, key, &Fields::value_type::first); field != fields.end()) {
    field->second = value;
  } else {
    fields.emplace_back(key, value);
  }
  return {wire_, std::move(fields)};
}

std::string Message::describe() const {
  return excerpt(std::string_view(bytes_).substr(wire_ == Wire::Pmi2 ? kLengthField : 0));
}

void Decoder::feed(std::string_view bytes) {
  buffer_.erase(0, std::exchange(consumed_, 0));
  buffer_ += bytes;
}

std::optional<Message> Decoder::next() {
  const std::string_view bytes = std::string_view(buffer_).substr(consumed_);
  const std::optional<size_t> size = bytes.empty() ? std::nullopt : message_size(bytes);
  if (!size) return std::nullopt;
  Message message = Message::decode(bytes.substr(0, *size));
  consumed_ += *size;
  return message;
}

std::string Decoder::take_rest() { return std::exchange(buffer_, {}).substr(std::exchange(consumed_, 0)); }

}  // namespace mpirr::pmi
