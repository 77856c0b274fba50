#include "journal/core/input.h"

#include <algorithm>

#include "base/interpose.h"
#include "format/journal_checksum.h"
#include "format/journal_encoding.h"
#include "journal/chaos/twists.h"
#include "journal/core/recorder.h"
#include "journal/core/replayer.h"
#include "journal/core/rr_footholds.h"
#include "journal/signals/deferral.h"

namespace mpirr::journal {
namespace {

constexpr size_t kLongestSubject = 160;
constexpr size_t kLongestDataInHead = 256;

struct InputHead : format::FieldEncoder {
  explicit InputHead(const InputRequest& request) {
    // The end of a long path says most; the rest goes into the argument.
    const size_t cut = request.subject.size() - std::min(request.subject.size(), kLongestSubject);
    const Bytes left_out = format::text_bytes(request.subject.substr(0, cut));
    number(static_cast<uint64_t>(request.kind)).text(request.function).text(request.subject.substr(cut));
    number(cut == 0 ? request.argument : format::checksum(left_out, request.argument));
  }
};

InputAnswer decode_answer(format::JournalRecord record, size_t request_size) {
  try {
    InputAnswer answer{.offset = record.offset, .head = std::make_shared<std::string>(std::move(record.head))};
    format::FieldDecoder in(format::text_bytes(*answer.head).subspan(request_size));
    answer.result = static_cast<int64_t>(in.number() - 1);
    if (answer.result == -1) answer.error = static_cast<int>(in.number(INT32_MAX));
    answer.data = record.payload.size > 0 ? runtime.replayer->payload(record) : in.bytes(in.left());
    return answer;
  } catch (const Error& error) {
    stop_replay(StopReason::kDamaged,
                fmt::format("the input at offset {} is damaged: {}", record.offset, error.what()));
  }
}

// Ranks race through files too.
void pause_after_file(const InputRequest& request) {
  const bool is_of_file =
      request.kind == InputKind::kOpen || request.kind == InputKind::kLookUp || request.kind == InputKind::kChange;
  if (!is_of_file || request.is_optional || request.subject.empty() || !runtime.claimed) return;
  const format::TwistSite site = format::twist_site(request.function);
  const uint64_t turn = chaos::turn_at(site);
  chaos::end_turn_at(site);
  chaos::pause_if_due(format::Twist::Kind::kPauseAfter, site, turn,
                      fmt::format("{} of {}", request.function, request.subject));
}

void report_unrecorded(InputKind kind, std::string_view request) {
  ThreadReplay& thread = *current_thread.replay;
  const format::JournalRecord* expected = thread.expected_input();
  if (expected == nullptr && thread.is_at_end()) runtime.replayer->end_before_input(kind >= InputKind::kRandom);
  // A tool, or added code, has inputs of its own.
  if (!runtime.replay->settings.exact) return;
  if (kind < InputKind::kRandom) {
    if (is_news("unrecorded input")) {
      warn_replay(
          fmt::format("the journal has no {} here, so the program gets the live answer", describe_input(request)));
    }
    return;
  }
  stop_replay(
      StopReason::kDivergence,
      fmt::format("expected {}, found {}", expected != nullptr ? describe_input(expected->head) : "no more input here",
                  describe_input(request)));
}

}  // namespace

int64_t InputAnswer::deliver(std::span<std::byte> out) const {
  if (result == -1) errno = error;
  format::store_bytes(out.data(), data.first(std::min(data.size(), out.size())));
  return result;
}

int64_t record_input(const InputRequest& request, int64_t result, Bytes data) {
  const Unnoticed unnoticed;
  InputHead head(request);
  const size_t request_size = head.bytes().size();
  head.number(static_cast<uint64_t>(result) + 1);
  if (result == -1) head.number(static_cast<uint64_t>(unnoticed.keeper.value()));
  if (data.size() <= kLongestDataInHead) head.raw(std::exchange(data, {}));
  runtime.recorder->write([&](format::JournalWriter& writer) {
    // A repetition has no place of its own, and that of an optional input is all that tells when to serve it.
    if (!data.empty() || request.is_optional) return writer.append_input(current_thread.journal, head.bytes(), data);
    writer.append_polled_input(current_thread.journal, head.bytes(), request_size);
  });
  share_processor_under_rr();
  if (chaos::orders != nullptr) pause_after_file(request);
  return result;
}

std::optional<InputAnswer> serve_input(const InputRequest& request) {
  const Unnoticed unnoticed;
  const InputHead head(request);
  auto record = current_thread.replay->take_input(head.bytes());
  if (!record) {
    if (!request.is_optional) report_unrecorded(request.kind, format::as_text(head.bytes()));
    return std::nullopt;
  }
  look_for_forced_signal();
  InputAnswer answer = decode_answer(std::move(*record), head.bytes().size());
  if (runtime.copies && !request.is_renewed) record_input(request, answer.deliver(), answer.data);
  return answer;
}

std::string describe_input(std::string_view head) {
  try {
    format::FieldDecoder in(format::text_bytes(head));
    in.number();
    const std::string_view function = in.text();
    const std::string_view subject = in.text();
    return subject.empty() ? std::string(function) : fmt::format("{} of {}", function, subject);
  } catch (const Error&) {
    return "a malformed input";
  }
}

}  // namespace mpirr::journal
