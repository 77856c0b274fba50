#include "replay/unwritten_output.h"

#include <algorithm>

#include "base/error.h"
#include "format/journal_outputs.h"

namespace mpirr::replay {
namespace {

using format::OutputEvent;

template <typename Predicate>
std::optional<OutputEvent> find_output(const format::JournalReader& journal, uint64_t offset, Predicate predicate) {
  format::OutputCursor cursor(journal, std::max(offset, format::kFirstRecordOffset));
  std::optional<OutputEvent> event = cursor.next();
  while (event && !predicate(*event)) event = cursor.next();
  return event;
}

std::optional<OutputEvent> first_write(const format::JournalReader& journal, uint64_t offset, bool is_error) {
  const auto event = find_output(journal, offset, [&](const OutputEvent& one) {
    return (one.output == format::kStandardError) == is_error &&
           (one.size > 0 || one.kind == OutputEvent::Kind::kMixed);
  });
  return event && event->size > 0 ? event : std::nullopt;
}

}  // namespace

std::vector<journal::Report> find_unwritten_output(const format::JournalReader& journal,
                                                   const journal::ReplayProgress& progress,
                                                   const journal::Settings& settings, bool had_own_end) {
  constexpr size_t kQuotedText = 60;
  std::vector<journal::Report> differences;
  const auto add = [&](const OutputEvent& event, std::string text) {
    differences.push_back({.reason = journal::StopReason::kDifference, .text = std::move(text), .call = event.call});
  };
  const uint64_t last_call = std::min(journal.header().last_call, settings.last_own_call);
  const auto error = first_write(journal, progress.unwritten_errors, true);
  if (error && (had_own_end || error->call < last_call)) {
    add(*error, fmt::format("standard error differs from the recording: expected \"{}\", found its end",
                            error->text.substr(0, std::min(error->text.find('\n'), kQuotedText))));
  }
  // How much of a file is lost in a buffer depends on the file system.
  if (!had_own_end || settings.death != journal::Death::kExit) return differences;
  if (const auto write = first_write(journal, progress.unwritten_files, false)) {
    const auto opening = find_output(journal, 0, [&](const OutputEvent& one) { return one.output == write->output; });
    add(*write, fmt::format("the rank writes less to {} than it did", opening.value_or(*write).text));
  }
  return differences;
}

}  // namespace mpirr::replay
