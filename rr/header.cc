#include "rr/header.h"

#include "base/error.h"
#include "base/text.h"
#include "rr/stream.h"

namespace mpirr::rr {
namespace {

// Unchanged from rr 5.0 to 5.9.
constexpr std::string_view kVersionLine = "85\n";
constexpr uint64_t kHeaderSizeLimit = 1U << 20U;

constexpr size_t kHeaderFlags = 4;
constexpr uint8_t kCpuidFaultingBit = 1U << 0U;
constexpr uint8_t kNotOkBit = 1U << 1U;
constexpr uint8_t kForcedTickBit = 1U << 7U;

void visit_header(const fs::path& trace, const std::function<void(Record)>& visit) {
  const fs::path path = trace / "version";
  const std::string bytes = read_file(path, kHeaderSizeLimit);
  if (!bytes.starts_with(kVersionLine)) {
    throw Error("{} has a trace format, at offset 0, that mpirr does not know; use rr 5.6 to 5.9", path.string());
  }
  visit_packed(std::string_view(bytes).substr(kVersionLine.size()), path, visit);
}

}  // namespace

bool is_closed(const fs::path& trace) { return fs::exists(trace / "version"); }

Header read_header(const fs::path& trace) {
  Header header;
  visit_header(trace, [&](Record record) {
    const auto flags = field<uint8_t>(record, kHeaderFlags);
    header = {.cpu = field<int32_t>(record, 0),
              .ok = (flags & kNotOkBit) == 0,
              .cpuid_faulting = (flags & kCpuidFaultingBit) != 0,
              .cpuid_records = std::string(bytes_field(record, 1))};
  });
  return header;
}

void forget_forced_ticks(const fs::path& trace) {
  visit_header(trace, [&](Record record) {
    const auto clear = [](capnp::AnyStruct::Builder copy) { copy.getDataSection()[kHeaderFlags] &= ~kForcedTickBit; };
    replace_file(trace / "version", std::string(kVersionLine) + edit_packed(record, clear));
  });
}

}  // namespace mpirr::rr
