// The journal of a rank that is being replayed. Each thread follows its own records, at its own pace.
// Callers are outside the program. A damaged journal stops the replay; nothing here throws, once constructed.
#pragma once

#include <atomic>
#include <map>
#include <vector>

#include "format/journal_reader.h"
#include "journal/core/state.h"
#include "journal/core/stop.h"
#include "journal/core/thread_replay.h"

namespace mpirr::journal {

template <typename Read>
auto read_or_stop(Read read) {
  try {
    return read();
  } catch (const Error& error) {
    stop_replay(StopReason::kDamaged, error.what());
  }
}

class Replayer {
 public:
  explicit Replayer(const ReplayContext& context);

  [[nodiscard]] const format::JournalReader& journal() const { return journal_; }
  [[nodiscard]] format::Bytes payload(const format::JournalRecord& record) const;
  [[nodiscard]] const format::StoredFile* stored_file(uint64_t id) const;
  // The call that a thread was inside when the rank ended, or null.
  [[nodiscard]] const format::UnfinishedCall* unfinished_call(uint32_t thread) const;

  [[nodiscard]] uint64_t unserved_calls() const;
  ReplayProgress& progress() { return *progress_; }
  void count_served(uint64_t number);
  // Returns how many there have been, with this one.
  uint64_t count_difference();

  // From now on, stops a replay that makes no call for several times as long as the whole rank ran.
  void limit_time_between_calls();

  // This thread has no more records. The first two stop the replay; the last does if the rank cannot have got here.
  [[noreturn]] void end_in_call(const Place& place);
  [[noreturn]] void end_before_call(const Place& place);
  void end_before_input(bool is_needed);

 private:
  void stop_if_incomplete(const Place& place) const;
  void await_other_threads(const Place& place) const;
  void limit_tail() const;

  const Settings& settings_;
  format::JournalReader journal_;
  format::JournalData data_{journal_};
  std::vector<format::UnfinishedCall> unfinished_;
  std::map<uint64_t, format::StoredFile> files_;
  ReplayProgress* progress_;
  // Not counted in `progress_`, which a debugger's checkpoints share.
  std::atomic<uint64_t> served_ = 0;
  std::atomic<uint64_t> differences_ = 0;
  std::atomic<bool> limits_time_ = false;
  std::atomic<size_t> threads_in_last_call_ = 0;
};

}  // namespace mpirr::journal
