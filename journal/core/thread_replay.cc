#include "journal/core/thread_replay.h"

#include <algorithm>

#include "journal/core/input.h"
#include "journal/core/replayer.h"

namespace mpirr::journal {
namespace {

using format::JournalRecord;
using format::RecordKind;

// How far a request is looked for, which bounds the memory that one without a record can cost.
constexpr size_t kMostPassedInputs = 4096;

bool starts_with(std::string_view head, format::Bytes start) { return head.starts_with(format::as_text(start)); }

template <typename ByHead>
auto find_start(ByHead& heads, format::Bytes start) {
  const auto found = heads.lower_bound(format::as_text(start));
  return found != heads.end() && starts_with(found->first, start) ? found : heads.end();
}

}  // namespace

const JournalRecord* ThreadReplay::peek() {
  if (std::exchange(peeked_, true)) return next_;
  for (repetitions_due_ = 0; (next_ = read_or_stop([&] { return cursor_.next(); })) != nullptr;) {
    repetitions_due_ += next_->repeated_calls_before;
    if (next_->kind != RecordKind::kInput || !next_->head.starts_with(static_cast<char>(InputKind::kSignal))) break;
    signals_.push_back(next_->head);
  }
  return next_;
}

std::optional<std::string_view> ThreadReplay::next_signal() {
  if (signals_.empty()) peek();
  return signals_.empty() ? std::nullopt : std::optional<std::string_view>(signals_.front());
}

void ThreadReplay::pop() {
  peeked_ = false;
  repetitions_ = 0;
}

bool ThreadReplay::is_in_loop() {
  return !repeated_calls_.empty() && (peek() == nullptr || repetitions_ < repetitions_due_);
}

std::optional<JournalRecord> ThreadReplay::take_input(format::Bytes request) {
  for (auto again = find_start(repeated_inputs_, request); again != repeated_inputs_.end();
       again = find_start(repeated_inputs_, request)) {
    const JournalRecord input{.head = again->first};
    const bool is_over = again->second.last_call < last_call_.stamp.number;
    if (is_over || --again->second.count == 0) repeated_inputs_.erase(again);
    if (!is_over) return input;
  }
  const auto answers = [&](const JournalRecord& input) { return starts_with(input.head, request); };
  auto found = std::ranges::find_if(passed_, answers);
  while (found == passed_.end()) {
    if (!has_input_due() || (passed_.size() >= kMostPassedInputs && !answers(*next_))) return std::nullopt;
    passed_.push_back(*next_);
    pop();
    found = passed_.end() - (answers(passed_.back()) ? 1 : 0);
  }
  JournalRecord input = std::move(*found);
  passed_.erase(found);
  if (input.repeat.count > 1) expect_again(input, input.repeat.count - 1);
  return input;
}

void ThreadReplay::expect_again(const JournalRecord& input, uint64_t times) {
  format::Repeat& repeat = repeated_inputs_[input.head];
  repeat = {repeat.count + times, input.repeat.last_call};
}

const JournalRecord* ThreadReplay::expected_input() {
  return !passed_.empty() ? &passed_.front() : has_input_due() ? next_ : nullptr;
}

std::optional<std::string> ThreadReplay::skip_inputs() {
  std::optional<std::string> first;
  while (const JournalRecord* input = expected_input()) {
    if (!first) first = input->head;
    if (input->repeat.count > 1) expect_again(*input, input->repeat.count - 1);
    passed_.empty() ? pop() : passed_.pop_front();
  }
  return first;
}

// A repetition has its exact number unless other threads made calls meanwhile.
uint64_t ThreadReplay::next_number() {
  return is_in_loop() ? last_call_.stamp.number + 1 : peek() != nullptr ? next_->stamp.number : 0;
}

const JournalRecord* ThreadReplay::take_call(format::Bytes request) {
  if (is_repetition(request)) {
    auto call = find_start(repeated_calls_, request);
    if (call == repeated_calls_.end()) call = repeated_calls_.begin();  // For the divergence to name.
    last_call_.head = call->first;
    ++last_call_.stamp.number;
    ++repetitions_;
    if (--call->second == 0) repeated_calls_.erase(call);
    return &last_call_;
  }
  if (peek() == nullptr) return nullptr;
  pop();
  last_call_.stamp = next_->stamp;
  if (next_->repeat.count > 1) repeated_calls_[next_->head] += next_->repeat.count - 1;
  return next_;
}

// A query that a rebuilt program has added to a loop uses up repetitions, after which their number is no guide.
bool ThreadReplay::is_repetition(format::Bytes request) {
  if (!runtime.replayer->may_add_calls() || repeated_calls_.empty() || request.empty()) return is_in_loop();
  if (const auto call = find_start(repeated_calls_, request); call != repeated_calls_.end()) {
    return is_in_loop() || peek() == nullptr || next_->head != call->first;
  }
  while (is_in_loop() && peek() != nullptr) {
    repetitions_ = repetitions_due_;
    skip_inputs();
  }
  return is_in_loop();
}

const JournalRecord* ThreadReplay::end_of_call() {
  format::RecordCursor ahead = cursor_;
  while (const JournalRecord* record = read_or_stop([&] { return ahead.next(); })) {
    if (record->kind == RecordKind::kCall && record->stamp.number == last_call_.stamp.number) return &(end_ = *record);
  }
  return nullptr;
}

std::optional<bool> ThreadReplay::next_call_starts_with(format::Bytes start) {
  if (find_start(repeated_calls_, start) != repeated_calls_.end()) return true;
  const JournalRecord* record = peek();
  std::optional<format::RecordCursor> ahead;
  while (record != nullptr && record->kind == RecordKind::kInput) {
    if (!ahead) ahead = cursor_;
    record = read_or_stop([&] { return ahead->next(); });
  }
  if (record == nullptr && repeated_calls_.empty()) return std::nullopt;
  return record != nullptr && starts_with(record->head, start);
}

}  // namespace mpirr::journal
