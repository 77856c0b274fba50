#include "journal/inputs/output_comparison.h"

#include <algorithm>

#include "base/error.h"
#include "format/journal_checksum.h"
#include "format/journal_encoding.h"
#include "journal/inputs/scratch_view.h"

namespace mpirr::journal {
namespace {

using format::kStandardError;
using format::OutputEvent;
using OutputKind = OutputEvent::Kind;

constexpr size_t kQuotedErrorText = 60;

std::pair<format::OutputId, uint64_t> sequence_of(const OutputEvent& event) {
  return {event.output, event.kind == OutputKind::kWriteAt ? event.position : UINT64_MAX};
}

bool has_bytes(const OutputEvent& expected, std::string_view bytes) {
  return format::checksum(format::text_bytes(bytes), 0) == expected.checksum;
}

std::string bytes_differ(uint64_t from, uint64_t size) {
  return fmt::format("differs from the recording within bytes {} to {}", from, from + size);
}

}  // namespace

void OutputComparison::compare(const OutputEvent& event, int descriptor) {
  std::string difference;
  try {
    const std::lock_guard lock(mutex_);
    const Key key = sequence_of(event);
    Sequence& sequence = sequences_[key];
    difference = event.kind == OutputKind::kClose     ? close(sequence)
                 : event.kind == OutputKind::kWriteAt ? write_at(sequence, event)
                                                      : write(sequence, event);
    if (!difference.empty() && !differing_.insert(event.output).second) difference.clear();
    if (event.kind == OutputKind::kClose) differing_.erase(event.output);
    if (event.kind != OutputKind::kWrite && sequence.expected.empty()) sequences_.erase(key);

    const auto earliest = [&](const std::set<uint64_t>& records) {
      return records.empty() ? cursor_.offset() : *records.begin();
    };
    replayer_.progress().unwritten_errors = earliest(unwritten_errors_);
    replayer_.progress().unwritten_files = earliest(unwritten_files_);
  } catch (const Error& error) {
    stop_replay(StopReason::kDamaged, error.what());
  }
  if (difference.empty()) return;
  note_difference(event.output == kStandardError
                      ? difference
                      : fmt::format("what the rank writes to {} {}", path_of_descriptor(descriptor), difference));
}

const OutputEvent* OutputComparison::first_expected(Sequence& sequence) {
  while (sequence.expected.empty()) {
    const std::optional<OutputEvent> event = cursor_.next();
    if (!event) return nullptr;
    if (event->kind == OutputKind::kOpen) continue;
    sequences_[sequence_of(*event)].expected.push_back(*event);
    if (event->kind == OutputKind::kClose) continue;
    (event->output == kStandardError ? unwritten_errors_ : unwritten_files_).insert(event->record);
  }
  return &sequence.expected.front();
}

void OutputComparison::pop(Sequence& sequence) {
  const OutputEvent& event = sequence.expected.front();
  (event.output == kStandardError ? unwritten_errors_ : unwritten_files_).erase(event.record);
  sequence.expected.pop_front();
  sequence.partial.clear();
}

void OutputComparison::give_up(Sequence& sequence) {
  sequence.is_given_up = true;
  while (first_expected(sequence) != nullptr && sequence.expected.front().kind != OutputKind::kClose) pop(sequence);
}

// A rank that dies loses what it has buffered, and may have been about to write more.
bool OutputComparison::knows_end_of(format::OutputId output) const {
  if (output == kStandardError && replayer_.unserved_calls() > 0) return true;
  if (replayer_.journal().incomplete()) return false;
  const Death death = runtime.replay->settings.death;
  return death == Death::kExit || (death == Death::kFault && output == kStandardError);
}

std::string OutputComparison::write(Sequence& sequence, const OutputEvent& event) {
  const bool is_error = event.output == kStandardError;
  std::string difference;
  for (std::string_view bytes = event.text; !bytes.empty() && !sequence.is_given_up;) {
    const OutputEvent* expected = first_expected(sequence);
    if (expected == nullptr || expected->size == 0) {
      if (expected != nullptr ? expected->kind == OutputKind::kClose : knows_end_of(event.output)) {
        difference =
            is_error ? error_difference("", bytes) : fmt::format("goes on after the recorded {} bytes", sequence.bytes);
      }
      give_up(sequence);
      break;
    }
    const std::string_view piece = bytes.substr(0, expected->size - sequence.partial.size());
    if (is_error) {
      const std::string_view recorded = expected->text.substr(sequence.partial.size());
      const std::string_view same(piece.begin(), std::ranges::mismatch(piece, recorded).in1);
      follow_error_lines(same);
      if (same != piece) difference = error_difference(recorded.substr(same.size()), bytes.substr(same.size()));
    }
    if (piece.size() < expected->size) sequence.partial += piece;
    const std::string_view so_far = sequence.partial.empty() ? piece : sequence.partial;
    if (so_far.size() == expected->size) {
      if (!is_error && !has_bytes(*expected, so_far)) difference = bytes_differ(sequence.bytes, expected->size);
      sequence.bytes += expected->size;
      pop(sequence);
    }
    if (!difference.empty()) give_up(sequence);
    bytes.remove_prefix(piece.size());
  }
  return difference;
}

std::string OutputComparison::write_at(Sequence& sequence, const OutputEvent& event) {
  const OutputEvent* expected = first_expected(sequence);
  const bool is_same = expected != nullptr ? has_bytes(*expected, event.text) : !knows_end_of(event.output);
  if (expected != nullptr) pop(sequence);
  return is_same ? "" : bytes_differ(event.position, event.size);
}

std::string OutputComparison::close(Sequence& sequence) {
  std::string difference;
  if (const OutputEvent* expected = first_expected(sequence); expected != nullptr && expected->size > 0) {
    difference =
        fmt::format("ends after {} bytes, where the recording goes on", sequence.bytes + sequence.partial.size());
  }
  give_up(sequence);
  if (!sequence.expected.empty()) pop(sequence);
  sequence.bytes = 0;
  sequence.is_given_up = false;
  return difference;
}

std::string OutputComparison::error_difference(std::string_view expected, std::string_view found) const {
  const auto quote = [&](std::string_view rest) -> std::string {
    if (rest.empty()) return "its end";
    return fmt::format("\"{}{}\"", error_line_so_far_, rest.substr(0, std::min(rest.find('\n'), kQuotedErrorText)));
  };
  return fmt::format("standard error differs from the recording in line {}: expected {}, found {}", error_line_,
                     quote(expected), quote(found));
}

void OutputComparison::follow_error_lines(std::string_view text) {
  error_line_ += static_cast<uint64_t>(std::ranges::count(text, '\n'));
  error_line_so_far_ += text;
  error_line_so_far_.erase(0, error_line_so_far_.rfind('\n') + 1);
  error_line_so_far_.erase(0, error_line_so_far_.size() - std::min(error_line_so_far_.size(), kQuotedErrorText));
}

}  // namespace mpirr::journal
