// The journal of a rank that is being replayed. Each thread follows its own records, at its own pace.
// Callers are outside the program. A damaged journal stops the replay; nothing here throws, once constructed.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "journal/core/state.h"
#include "journal/core/stop.h"
#include "recording/journal_reader.h"

namespace mpirr::journal {

class ThreadReplay {
 public:
  ThreadReplay(const recording::JournalReader& journal, uint32_t ordinal, uint64_t offset)
      : cursor_(journal, ordinal, offset) {}

  // The thread's next record, or null at the end.
  const recording::JournalRecord* peek();
  void pop() { peeked_ = false; }

  // The first unserved input since the last MPI call whose head starts with `request`. Inputs need not be asked for
  // in their recorded order, since a rebuilt program or a tool may ask for more of them, or for fewer.
  std::optional<recording::JournalRecord> take_input(recording::Bytes request);
  // Moves on to the next MPI call. Returns the first input that was left unserved, if any.
  std::optional<recording::JournalRecord> skip_inputs();
  // The record of its next MPI call, wherever that is. Moves nothing.
  std::optional<recording::JournalRecord> next_call();
  // The input that a program which did as recorded would ask for next, or null.
  const recording::JournalRecord* expected_input();

 private:
  recording::ThreadCursor cursor_;
  const recording::JournalRecord* next_ = nullptr;
  bool peeked_ = false;
  std::deque<recording::JournalRecord> passed_;
};

class Replayer {
 public:
  explicit Replayer(const ReplayContext& context);

  [[nodiscard]] const recording::JournalReader& journal() const { return journal_; }
  [[nodiscard]] recording::Bytes payload(const recording::JournalRecord& record) const;
  [[nodiscard]] const recording::StoredFile* stored_file(uint64_t id) const;
  // The kCall record that ends the call which a kEntered record began.
  [[nodiscard]] std::optional<recording::JournalRecord> end_of(const recording::JournalRecord& entered) const;
  // The call that a thread was inside when the rank ended, or null.
  [[nodiscard]] const recording::UnfinishedCall* unfinished_call(uint32_t thread) const;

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

  const ReplaySettings& settings_;
  recording::JournalReader journal_;
  std::vector<recording::UnfinishedCall> unfinished_;
  std::map<uint64_t, recording::StoredFile> files_;
  ReplayProgress* progress_;
  // Not counted in `progress_`, which a debugger's checkpoints share.
  std::atomic<uint64_t> served_ = 0;
  std::atomic<uint64_t> differences_ = 0;
  std::atomic<size_t> threads_in_last_call_ = 0;
};

}  // namespace mpirr::journal
