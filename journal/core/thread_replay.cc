#include "journal/core/thread_replay.h"

#include <algorithm>

#include "journal/core/replayer.h"

namespace mpirr::journal {
namespace {

using format::JournalRecord;
using format::RecordKind;

// How far a request is looked for, which bounds the memory that one without a record can cost.
constexpr size_t kMostPassedInputs = 4096;

bool starts_with(std::string_view head, format::Bytes start) { return head.starts_with(format::as_text(start)); }

}  // namespace

const JournalRecord* ThreadReplay::peek() {
  if (!std::exchange(peeked_, true)) next_ = read_or_stop([&] { return cursor_.next(); });
  return next_;
}

void ThreadReplay::pop() {
  peeked_ = false;
  repetitions_ = 0;
}

bool ThreadReplay::is_in_loop() {
  return !repeated_calls_.empty() && (peek() == nullptr || repetitions_ < next_->repeated_calls_before);
}

std::optional<JournalRecord> ThreadReplay::take_input(format::Bytes request) {
  const auto answers = [&](const JournalRecord& input) { return starts_with(input.head, request); };
  auto found = std::ranges::find_if(inputs_, answers);
  while (found == inputs_.end()) {
    if (!has_input_due() || (inputs_.size() >= kMostPassedInputs && !answers(*next_))) return std::nullopt;
    inputs_.push_back(*next_);
    pop();
    found = inputs_.end() - (answers(inputs_.back()) ? 1 : 0);
  }
  if (found->repeat.count > 1) {
    --found->repeat.count;
    return *found;
  }
  JournalRecord input = std::move(*found);
  inputs_.erase(found);
  return input;
}

const JournalRecord* ThreadReplay::expected_input() {
  const auto passed = std::ranges::find_if(inputs_, [](const JournalRecord& input) { return input.repeat.count == 0; });
  if (passed != inputs_.end()) return &*passed;
  return has_input_due() ? next_ : inputs_.empty() ? nullptr : &inputs_.front();
}

std::optional<std::string> ThreadReplay::skip_inputs() {
  std::optional<std::string> first;
  const auto is_over = [&](const JournalRecord& input) {
    const bool comes_again = input.repeat.count > 0 && input.repeat.last_call > last_call_.stamp.number;
    if (!comes_again && !first) first = input.head;
    return !comes_again;
  };
  std::erase_if(inputs_, is_over);
  for (; has_input_due(); pop()) {
    if (!is_over(*next_)) inputs_.push_back(*next_);
  }
  return first;
}

// A repetition has its exact number unless other threads made calls meanwhile.
uint64_t ThreadReplay::next_number() {
  return is_in_loop() ? last_call_.stamp.number + 1 : peek() != nullptr ? next_->stamp.number : 0;
}

const JournalRecord* ThreadReplay::take_call(format::Bytes request) {
  if (is_in_loop()) return repeat_call(request);
  if (peek() == nullptr) return nullptr;
  pop();
  last_call_.stamp = next_->stamp;
  if (next_->repeat.count > 1) repeated_calls_[next_->head] += next_->repeat.count - 1;
  return next_;
}

const JournalRecord* ThreadReplay::repeat_call(format::Bytes request) {
  auto call = repeated_calls_.lower_bound(format::as_text(request));
  if (call == repeated_calls_.end()) --call;
  last_call_.head = call->first;
  ++last_call_.stamp.number;
  ++repetitions_;
  if (--call->second == 0) repeated_calls_.erase(call);
  return &last_call_;
}

const JournalRecord* ThreadReplay::end_of_call() {
  format::RecordCursor ahead = cursor_;
  while (const JournalRecord* record = read_or_stop([&] { return ahead.next(); })) {
    if (record->kind == RecordKind::kCall && record->stamp.number == last_call_.stamp.number) return &(end_ = *record);
  }
  return nullptr;
}

std::optional<bool> ThreadReplay::next_call_starts_with(format::Bytes start) {
  const JournalRecord* record = peek();
  bool repeats = is_in_loop();
  for (std::optional<format::RecordCursor> ahead; !repeats && record != nullptr;) {
    if (record->kind != RecordKind::kInput) return starts_with(record->head, start);
    if (!ahead) ahead = cursor_;
    record = read_or_stop([&] { return ahead->next(); });
    repeats = !repeated_calls_.empty() && (record == nullptr || record->repeated_calls_before > 0);
  }
  if (!repeats) return std::nullopt;
  const auto call = repeated_calls_.lower_bound(format::as_text(start));
  return call != repeated_calls_.end() && starts_with(call->first, start);
}

}  // namespace mpirr::journal
