#include "analysis/signatures.h"

#include <fmt/format.h>

#include <cstring>

#include "base/text.h"
#include "format/type_signature.h"

namespace mpirr::analysis {
namespace {

using format::BasicType;
using format::kBasicTypes;

template <typename Number>
Number load_number(std::string_view bytes) {
  Number number{};
  std::memcpy(&number, bytes.data(), std::min(bytes.size(), sizeof number));
  return number;
}

std::string real_text(std::string_view bytes) {
  if (bytes.size() == sizeof(float)) return fmt::format("{}", load_number<float>(bytes));
  if (bytes.size() == sizeof(double)) return fmt::format("{}", load_number<double>(bytes));
  return fmt::format("{}", load_number<long double>(bytes));
}

// A complex number is stored as two real ones.
std::pair<BasicType::Class, int> storage_of(const BasicType& type) {
  return type.of == BasicType::Class::kComplex ? std::pair(BasicType::Class::kReal, type.size / 2)
                                               : std::pair(type.of, int{type.size});
}

}  // namespace

std::string describe_signature(std::string_view signature) {
  constexpr size_t kMostRuns = 6;
  std::vector<std::string> runs;
  for (std::string_view rest = signature; !rest.empty();) {
    const size_t length = std::min(rest.find_first_not_of(rest[0]), rest.size());
    runs.push_back(fmt::format("{}MPI_{}", length > 1 ? fmt::format("{} ", length) : "", kBasicTypes.at(rest[0]).name));
    rest.remove_prefix(length);
  }
  if (runs.size() > kMostRuns) runs.resize(kMostRuns), runs.back() = "...";
  return runs.size() == 1 ? runs[0] : "{" + join(runs, ", ") + "}";
}

std::optional<Finding::Severity> compare_signatures(std::string_view sent, std::string_view received, uint64_t bytes) {
  using enum BasicType::Class;
  // Two periodic sequences that agree for the sum of their periods agree for ever.
  for (size_t i = 0; !sent.empty() && !received.empty() && bytes > 0 && i < sent.size() + received.size(); ++i) {
    const BasicType& one = kBasicTypes.at(sent[i % sent.size()]);
    const BasicType& other = kBasicTypes.at(received[i % received.size()]);
    if (one.of == kPacked || other.of == kPacked) break;
    if (storage_of(one) != storage_of(other)) {
      return one.of == kByte || other.of == kByte ? Finding::Severity::kNote : Finding::Severity::kError;
    }
    if (one.size != other.size) break;
    bytes -= std::min<uint64_t>(bytes, one.size);
  }
  return std::nullopt;
}

std::string_view ValueReader::next() {
  type_ = signature_.empty() ? char{} : signature_[count_++ % signature_.size()];
  if (kBasicTypes.at(type_).size > data_.size()) type_ = 0;
  value_ = data_.substr(0, kBasicTypes.at(type_).size);
  data_.remove_prefix(value_.size());
  return value_;
}

std::string ValueReader::text() const {
  using enum BasicType::Class;
  const auto bits = load_number<uint64_t>(value_);
  const size_t half = value_.size() / 2;
  const size_t unused = 64 - 8 * std::min(value_.size(), sizeof bits);
  switch (kBasicTypes.at(type_).of) {
    case kSigned: return std::to_string(static_cast<int64_t>(bits << unused) >> unused);
    case kUnsigned: return std::to_string(bits);
    case kLogical: return bits != 0 ? "true" : "false";
    case kReal: return real_text(value_);
    case kComplex: return fmt::format("({}, {})", real_text(value_.substr(0, half)), real_text(value_.substr(half)));
    case kText: return value_.size() == 1 ? fmt::format("'{}'", printable(value_)) : fmt::format("U+{:04X}", bits);
    default: return fmt::format("{:#04x}", bits);
  }
}

}  // namespace mpirr::analysis
