#include "journal/core/input.h"

#include <algorithm>

#include "base/interpose.h"
#include "format/journal_checksum.h"
#include "format/journal_encoding.h"
#include "journal/core/recorder.h"
#include "journal/core/replayer.h"

namespace mpirr::journal {
namespace {

constexpr size_t kLongestSubject = 160;
constexpr size_t kLongestDataInHead = 256;

class InputHead {
 public:
  explicit InputHead(const InputRequest& request) {
    // The end of a long path says most; the rest goes into the argument.
    const size_t cut = request.subject.size() - std::min(request.subject.size(), kLongestSubject);
    const Bytes left_out = format::text_bytes(request.subject.substr(0, cut));
    put_number(static_cast<uint64_t>(request.kind));
    put_text(request.function);
    put_text(request.subject.substr(cut));
    put_number(cut == 0 ? request.argument : format::checksum(left_out, request.argument));
  }

  void put_number(uint64_t value) { end_ = format::store_varint(end_, value); }
  void put(Bytes bytes) { end_ = std::ranges::copy(bytes, end_).out; }
  [[nodiscard]] Bytes bytes() const { return {buffer_.data(), end_}; }

 private:
  void put_text(std::string_view text) {
    put_number(text.size());
    put(format::text_bytes(text));
  }

  std::array<std::byte, kLongestSubject + kLongestDataInHead + 128> buffer_;
  std::byte* end_ = buffer_.data();
};

InputAnswer decode_answer(const format::JournalRecord& record, size_t request_size) {
  try {
    format::FieldDecoder in(record.head.subspan(request_size));
    InputAnswer answer{.result = static_cast<int64_t>(in.number() - 1), .offset = record.offset};
    if (answer.result == -1) answer.error = static_cast<int>(in.number(INT32_MAX));
    answer.data = record.payload_size > 0 ? runtime.replayer->payload(record) : in.bytes(in.left());
    return answer;
  } catch (const Error& error) {
    stop_replay(StopReason::kDamaged,
                fmt::format("the input at offset {} is damaged: {}", record.offset, error.what()));
  }
}

void report_unrecorded(const InputRequest& request) {
  const ErrnoKeeper keeper;
  const OutsideProgram outside;
  const InputHead head(request);
  ThreadReplay& thread = *current_thread.replay;
  const format::JournalRecord* expected = thread.expected_input();
  if (expected == nullptr && thread.peek() == nullptr) runtime.replayer->end_before_input();
  // A tool, or added code, has inputs of its own.
  if (!runtime.replay->settings.exact) return;
  if (request.kind < InputKind::kRandom) {
    if (is_news("unrecorded input")) {
      warn_replay(
          fmt::format("the journal has no {} here, so the program gets the live answer", describe_input(head.bytes())));
    }
    return;
  }
  stop_replay(
      StopReason::kDivergence,
      fmt::format("expected {}, found {}", expected != nullptr ? describe_input(expected->head) : "no more input here",
                  describe_input(head.bytes())));
}

}  // namespace

int64_t InputAnswer::deliver(std::span<std::byte> out) const {
  if (result == -1) errno = error;
  std::ranges::copy(data.first(std::min(data.size(), out.size())), out.begin());
  return result;
}

int64_t record_input(const InputRequest& request, int64_t result, Bytes data) {
  const ErrnoKeeper keeper;
  const OutsideProgram outside;
  InputHead head(request);
  head.put_number(static_cast<uint64_t>(result) + 1);
  if (result == -1) head.put_number(static_cast<uint64_t>(keeper.value()));
  runtime.recorder->write([&](format::JournalWriter& writer) {
    if (data.size() > kLongestDataInHead) return writer.append_input(current_thread.journal, head.bytes(), {&data, 1});
    head.put(data);
    writer.append_polled_input(current_thread.journal, head.bytes(), Recorder::now_ns);
  });
  return result;
}

std::optional<InputAnswer> serve_input_if_recorded(const InputRequest& request) {
  const ErrnoKeeper keeper;
  const OutsideProgram outside;
  const InputHead head(request);
  const auto record = current_thread.replay->take_input(head.bytes());
  return record ? std::optional(decode_answer(*record, head.bytes().size())) : std::nullopt;
}

std::optional<InputAnswer> serve_input(const InputRequest& request) {
  const auto answer = serve_input_if_recorded(request);
  if (!answer) report_unrecorded(request);
  return answer;
}

std::string describe_input(Bytes head) {
  try {
    format::FieldDecoder in(head);
    in.number();
    const std::string_view function = in.text();
    const std::string_view subject = in.text();
    return subject.empty() ? std::string(function) : fmt::format("{} of {}", function, subject);
  } catch (const Error&) {
    return "a malformed input";
  }
}

}  // namespace mpirr::journal
