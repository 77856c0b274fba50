// One thread's place in the journal of a rank that is being replayed. A damaged journal stops the replay.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "format/journal_reader.h"

namespace mpirr::journal {

class ThreadReplay {
 public:
  ThreadReplay(const format::JournalReader& journal, uint32_t ordinal, uint64_t offset)
      : cursor_(journal, offset, ordinal) {}

  // The first unserved input since the last MPI call whose head starts with `request`. Inputs need not be asked for
  // in their recorded order, since a rebuilt program or a tool may ask for more of them, or for fewer.
  std::optional<format::JournalRecord> take_input(format::Bytes request);
  // The input that a program which did as recorded would ask for next, or null.
  const format::JournalRecord* expected_input();
  // Moves on to the next MPI call. Returns the head of the first input that was left unserved, if any.
  std::optional<std::string> skip_inputs();

  // After skip_inputs(): the number of the next call, or 0 at the end.
  uint64_t next_number();
  // Its record, or null at the end. In a loop, it is the one that starts with `request`, if any does. Valid until this
  // is next used.
  const format::JournalRecord* take_call(format::Bytes request);
  // The kCall record that ends the call whose kEntered record was just taken, or null. Valid likewise.
  const format::JournalRecord* end_of_call();

  // Whether the next call, or one of its loop, has a head that starts so. Nothing if there is no call. Moves nothing.
  std::optional<bool> next_call_starts_with(format::Bytes start);
  bool is_at_end() { return peek() == nullptr && !is_in_loop(); }

  // The head of the next signal's record, once all before it have been taken. They are no inputs to the rest.
  std::optional<std::string_view> next_signal();
  void pop_signal() { signals_.pop_front(); }

 private:
  const format::JournalRecord* peek();
  void pop();
  // Whether its next call is a repetition, which has no record of its own.
  bool is_in_loop();
  bool has_input_due() { return !is_in_loop() && peek() != nullptr && next_->kind == format::RecordKind::kInput; }
  bool is_repetition(format::Bytes request);
  void expect_again(const format::JournalRecord& input, uint64_t times);

  format::RecordCursor cursor_;
  const format::JournalRecord* next_ = nullptr;
  bool peeked_ = false;
  std::deque<format::JournalRecord> passed_;  // Inputs.
  std::deque<std::string> signals_;
  // By head, with how many times are to come.
  std::map<std::string, uint64_t, std::less<>> repeated_calls_;
  std::map<std::string, format::Repeat, std::less<>> repeated_inputs_;
  uint64_t repetitions_ = 0;         // Of calls, since the last record.
  uint64_t repetitions_due_ = 0;     // Before the next.
  format::JournalRecord last_call_;  // Its stamp; and its head, if it was a repetition.
  format::JournalRecord end_;
};

}  // namespace mpirr::journal
