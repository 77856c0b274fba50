#include "journal/replay_control.h"

#include "base/text.h"
#include "format/journal_encoding.h"

namespace mpirr::journal {
namespace {

template <typename Settings, typename Visit>
void visit_settings(Settings& s, Visit visit) {
  visit(s.rank_directory, s.executable, s.preload, s.has_journal, s.exact, s.startup, s.isolated, s.supervised,
        s.compares_files, s.compares_errors, s.death, s.withheld_signals, s.last_own_call, s.status, s.tail_limit_ms,
        s.patience_ms, s.writable, s.substitutes);
}

template <typename AnyReport, typename Visit>
void visit_report(AnyReport& r, Visit visit) {
  visit(r.reason, r.text, r.call, r.function, r.module, r.build_id, r.offset);
}

struct FieldsOut {
  format::FieldEncoder& out;

  void put(const std::string& text) const { out.text(text); }
  void put(const std::vector<std::string>& list) const {
    out.number(list.size());
    for (const std::string& text : list) out.text(text);
  }
  void put(auto number) const { out.number(static_cast<uint64_t>(number)); }
  void operator()(const auto&... fields) const { (put(fields), ...); }
};

struct FieldsIn {
  format::FieldDecoder& in;

  void get(std::string& text) const { text = in.text(); }
  void get(std::vector<std::string>& list) const {
    for (uint64_t left = in.number(); left > 0; --left) list.emplace_back(in.text());
  }
  template <typename Number>
  void get(Number& number) const {
    number = static_cast<Number>(in.number());
  }
  void operator()(auto&... fields) const { (get(fields), ...); }
};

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

std::string encode(const ReplaySettings& settings) {
  format::FieldEncoder out;
  visit_settings(settings, FieldsOut{out});
  return out.bytes();
}

ReplaySettings decode_settings(std::string_view bytes) {
  format::FieldDecoder in(format::text_bytes(bytes));
  ReplaySettings settings;
  visit_settings(settings, FieldsIn{in});
  return settings;
}

std::string encode(const Report& report) {
  format::FieldEncoder out;
  visit_report(report, FieldsOut{out});
  return out.bytes();
}

std::vector<Report> decode_reports(std::string_view bytes) {
  std::vector<Report> reports;
  for (format::FieldDecoder in(format::text_bytes(bytes)); in.left() > 0;) {
    visit_report(reports.emplace_back(), FieldsIn{in});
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
