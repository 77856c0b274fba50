// The journal of a rank that is being replayed. Each thread follows its own records, at its own pace.
// Callers are outside the program. A damaged journal stops the replay; nothing here throws, once constructed.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "format/journal_reader.h"
#include "journal/core/state.h"
#include "journal/core/stop.h"

namespace mpirr::journal {

class ThreadReplay {
 public:
  ThreadReplay(const format::JournalReader& journal, uint32_t ordinal, uint64_t offset)
      : cursor_(journal, ordinal, offset) {}

  // The thread's next record, or null at the end.
  const format::JournalRecord* peek();
  void pop() { peeked_ = false; }

  // The first unserved input since the last MPI call whose head starts with `request`. Inputs need not be asked for
  // in their recorded order, since a rebuilt program or a tool may ask for more of them, or for fewer.
  std::optional<format::JournalRecord> take_input(format::Bytes request);
  // Moves on to the next MPI call. Returns the first input that was left unserved, if any.
  std::optional<format::JournalRecord> skip_inputs();
  // The record of its next MPI call, wherever that is. Moves nothing.
  std::optional<format::JournalRecord> next_call();
  // The input that a program which did as recorded would ask for next, or null.
  const format::JournalRecord* expected_input();

 private:
  format::ThreadCursor cursor_;
  const format::JournalRecord* next_ = nullptr;
  bool peeked_ = false;
  std::deque<format::JournalRecord> passed_;
};

class Replayer {
 public:
  explicit Replayer(const ReplayContext& context);

  [[nodiscard]] const format::JournalReader& journal() const { return journal_; }
  [[nodiscard]] format::Bytes payload(const format::JournalRecord& record) const;
  [[nodiscard]] const format::StoredFile* stored_file(uint64_t id) const;
  // The kCall record that ends the call which a kEntered record began.
  [[nodiscard]] std::optional<format::JournalRecord> end_of(const format::JournalRecord& entered) const;
  // The call that a thread was inside when the rank ended, or null.
  [[nodiscard]] const format::UnfinishedCall* unfinished_call(uint32_t thread) const;

  [[nodiscard]] uint64_t unserved_calls() const;
  ReplayProgress& progress() { return *progress_; }
  void count_served(uint64_t number);
  // Returns how many there have been, with this one.
  uint64_t count_difference();

  // This thread has no more records. The first two stop the replay; the last does if the rank cannot have got here.
  [[noreturn]] void end_in_call(const Place& place);
  [[noreturn]] void end_before_call(const Place& place);
  void end_before_input();

 private:
  void stop_if_incomplete(const Place& place) const;
  void await_other_threads(const Place& place) const;
  void limit_tail() const;

  const Settings& settings_;
  format::JournalReader journal_;
  std::vector<format::UnfinishedCall> unfinished_;
  std::map<uint64_t, format::StoredFile> files_;
  ReplayProgress* progress_;
  // Not counted in `progress_`, which a debugger's checkpoints share.
  std::atomic<uint64_t> served_ = 0;
  std::atomic<uint64_t> differences_ = 0;
  std::atomic<size_t> threads_in_last_call_ = 0;
};

}  // namespace mpirr::journal
