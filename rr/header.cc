#include "rr/header.h"

#include "base/error.h"
#include "rr/stream.h"

namespace mpirr::rr {
namespace {

// Unchanged from rr 5.0 to 5.9.
constexpr std::string_view kVersionLine = "85\n";
constexpr uint64_t kHeaderSizeLimit = 1U << 20U;

void visit_header(const fs::path& trace, const std::function<void(wire::Header::Reader)>& visit) {
  const fs::path path = trace / "version";
  const std::string bytes = read_file(path, kHeaderSizeLimit);
  if (!bytes.starts_with(kVersionLine)) {
    throw Error("{} has a trace format, at offset 0, that mpirr does not know; use rr 5.6 to 5.9", path.string());
  }
  visit_packed(std::string_view(bytes).substr(kVersionLine.size()), path,
               [&](capnp::MessageReader& message) { visit(message.getRoot<wire::Header>()); });
}

}  // namespace

bool is_closed(const fs::path& trace) { return fs::exists(trace / "version"); }

Header read_header(const fs::path& trace) {
  Header header;
  visit_header(trace, [&](wire::Header::Reader record) {
    header = {.cpu = record.getCpu(),
              .ok = !record.getAborted(),
              .cpuid_faulting = record.getCpuidFaulting(),
              .cpuid_records = std::string(text_of(record.getCpuidRecords()))};
  });
  return header;
}

void forget_forced_ticks(const fs::path& trace) {
  visit_header(trace, [&](wire::Header::Reader record) {
    const auto clear = [](wire::Header::Builder copy) { copy.setForcedTicks(false); };
    replace_file(trace / "version", std::string(kVersionLine) + edit_packed(record, clear));
  });
}

}  // namespace mpirr::rr
