// The journal of a rank that is being replayed. Each thread follows its own records, at its own pace.
// Callers are outside the program. A damaged journal stops the replay; nothing here throws, once constructed.
#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <optional>
#include <vector>

#include "format/journal_reader.h"
#include "journal/core/call.h"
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

// In a journal that a rerun of a rebuilt program has written. Its replay answers those calls in the same way.
inline constexpr std::string_view kAddedCallsNote =
    "it has no records of the queries that the rebuilt program added, such as MPI_Comm_rank for a print";

class Replayer {
 public:
  explicit Replayer(const ReplayContext& context);

  [[nodiscard]] const format::JournalReader& journal() const { return journal_; }
  [[nodiscard]] format::Bytes payload(const format::JournalRecord& record) const;
  [[nodiscard]] const format::StoredFile* stored_file(uint64_t id) const;
  // The call that a thread was inside when the rank ended, or null.
  [[nodiscard]] const format::UnfinishedCall* unfinished_call(uint32_t thread) const;

  // For the present thread's call. A replay that has no peers stops at one whose data is not kept.
  ServedCall serve(const Place& place, const format::JournalRecord& record);
  ServedCall serve_unfinished(uint64_t number, std::string_view head);

  [[nodiscard]] bool may_add_calls() const { return may_add_calls_; }
  // How long the rank may take to get to that recorded time.
  [[nodiscard]] std::chrono::milliseconds patience_until(uint64_t recorded_ns) const;
  [[nodiscard]] uint64_t unserved_calls() const;
  ReplayProgress& progress() { return *progress_; }
  // Returns how many there have been, with this one.
  uint64_t count_difference();

  // From now on, stops a replay that makes no call for several times as long as the whole rank ran.
  void limit_time_between_calls();

  // In a rerun (live_calls.cc). See ReplayProgress.
  void note_open_call(uint64_t number);
  [[nodiscard]] bool is_in_call(uint32_t thread) const;
  void end_live_call(uint64_t number, uint64_t recorded_ns, bool is_nested);
  void enter_last_call();
  void await_finished_calls() const;
  void await_end_of_job();

  // This thread has no more records. The first two stop the replay; the last does if the rank cannot have got here.
  [[noreturn]] void end_in_call(const Place& place);
  [[noreturn]] void end_before_call(const Place& place);
  void end_before_input(bool is_needed);

 private:
  // Returns whether it was the last.
  bool count_served(uint64_t number);
  void await_gate(bool may_call_library);
  [[noreturn]] void park(StopReason reason, std::string_view text, const Place& place);
  void add_payload(ServedCall& served, const format::JournalRecord& record, const Place& place) const;
  [[noreturn]] void stop_without_data(const Place& place) const;
  void stop_if_incomplete(const Place& place) const;
  void await_other_threads(const Place& place) const;
  void limit_tail() const;

  const Settings& settings_;
  format::JournalReader journal_;
  format::JournalData data_{journal_};
  std::vector<format::UnfinishedCall> unfinished_;
  std::map<uint64_t, format::StoredFile> files_;
  ReplayProgress* progress_;
  std::optional<format::MappedFile> plan_;
  bool may_add_calls_;
  std::atomic<uint64_t> reached_ns_ = 0;  // In a rerun: the recorded end of the latest call that is over.
  std::atomic<bool> has_reached_gate_ = false;
  std::atomic<bool> has_waited_in_vain_ = false;
  // Not counted in `progress_`, which a debugger's checkpoints share.
  std::atomic<uint64_t> served_ = 0;
  std::atomic<uint64_t> differences_ = 0;
  std::atomic<bool> limits_time_ = false;
  std::atomic<size_t> threads_in_last_call_ = 0;
};

}  // namespace mpirr::journal
