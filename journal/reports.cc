#include "journal/reports.h"

#include "base/text.h"
#include "format/journal_encoding.h"

namespace mpirr::journal {
namespace {

std::string_view headline(StopReason reason) {
  switch (reason) {
    case StopReason::kWarning: return "warning";
    case StopReason::kDifference: return "difference";
    case StopReason::kDivergence: return "divergence";
    case StopReason::kEndedInCall:
    case StopReason::kEndOfJournal:
    case StopReason::kTimeLimit: return "the journal ends";
    default: return "the replay stops";
  }
}

}  // namespace

std::string encode(const Report& report) {
  format::FieldEncoder out;
  out.number(static_cast<uint64_t>(report.reason)).text(report.text).number(report.call).text(report.function);
  return out.text(report.module).text(report.build_id).number(report.offset).string();
}

std::vector<Report> decode_reports(std::string_view bytes) {
  std::vector<Report> reports;
  for (format::FieldDecoder in(format::text_bytes(bytes)); in.left() > 0;) {
    const auto text = [&] { return std::string(in.text()); };
    reports.push_back({static_cast<StopReason>(in.number()), text(), in.number(), text(), text(), text(), in.number()});
  }
  return reports;
}

std::string describe(const Report& report, std::string_view source) {
  std::string place = report.call == 0 ? "before the first MPI call" : fmt::format("after call {}", report.call);
  if (!report.function.empty()) {
    place = fmt::format("at call {} ({}{}{})", report.call, report.function, source.empty() ? "" : ", ", source);
  }
  return printable(fmt::format("{} {}: {}", headline(report.reason), place, report.text));
}

}  // namespace mpirr::journal
