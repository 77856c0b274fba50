// Appends records to a journal, from inside the rank.
//
// Small records go through a shared mapping, so they outlive SIGKILL and cost no system call; space is reserved before
// it is mapped, so a full disk is an error here and never a SIGBUS. Memory use is one window, whatever is written.
// Appending never throws or fails: on trouble the journal is marked incomplete, and takes nothing more.
//
// Not thread-safe: callers serialise all calls, except that a thread may use its own slot at any time.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "format/journal_contents.h"
#include "format/journal_format.h"

namespace mpirr::format {

class JournalStorage;

// A payload that is produced piece by piece, so that it never has to be in memory whole.
class PayloadSource {
 public:
  [[nodiscard]] virtual uint64_t size() const = 0;
  // The next piece, which is not empty and stays valid until the next call. Pieces add up to size().
  virtual Bytes next() = 0;

 protected:
  ~PayloadSource() = default;
};

// The writer's memory of one thread: its slot, and its recent events, from which repeats are found.
class JournalThread {
 public:
  constexpr explicit JournalThread(uint32_t ordinal = 0) : ordinal_(ordinal) {}
  [[nodiscard]] uint32_t ordinal() const { return ordinal_; }

 private:
  friend class JournalWriter;

  void forget_recent() { recent_count_ = periods_ = 0; }

  // Those of the candidates by which an event with this hash repeats an earlier one.
  [[nodiscard]] uint64_t periods_that_fit(uint64_t hash, uint64_t candidates) const {
    for (uint64_t left = candidates; left != 0; left &= left - 1) {
      const auto bit = static_cast<uint64_t>(std::countr_zero(left));
      if (recent_[(recent_count_ - bit - 1) % kMaxRepeatPeriod] != hash) candidates &= ~(uint64_t{1} << bit);
    }
    return candidates;
  }

  uint32_t ordinal_;
  int slot_ = -1;
  std::array<uint64_t, kMaxRepeatPeriod> recent_{};  // Hashes, in a ring.
  uint64_t recent_count_ = 0;                        // Events since the last one that cannot repeat.
  uint64_t periods_ = 0;                             // Bit p-1: the current run of repeats fits period p.
  uint64_t repeat_offset_ = 0;                       // Where that run's counters are in the file.
  Repeat repeat_;
};

class JournalWriter {
 public:
  static constexpr uint64_t kNoLimit = UINT64_MAX;

  // Starts a journal in private memory, for a process that may never turn out to be a rank.
  explicit JournalWriter(uint64_t start_unix_ns);
  JournalWriter(const JournalWriter&) = delete;
  JournalWriter& operator=(const JournalWriter&) = delete;
  ~JournalWriter();

  // Creates the file, moves what has been written so far into it, and writes there from now on.
  // Throws mpirr::Error if it exists or cannot be made.
  // `avoids_syscalls` is for rr, which stops the rank at each one on a mapped file: all goes through the mapping.
  void create_file(const std::string& path, uint64_t size_limit = kNoLimit, bool avoids_syscalls = false);

  // Notes that `thread` is inside a call, until the next append_call() or append_poll() for that thread.
  void note_unfinished(JournalThread& thread, const CallStamp& stamp, Bytes head);
  // The same, if that can be done in the thread's own slot, which needs no serialising.
  bool try_note_unfinished(JournalThread& thread, const CallStamp& stamp, Bytes head);
  // Turns the thread's note into a kEntered record, so that nested calls can follow. Returns the record's offset,
  // with which restore_unfinished() puts the note back.
  uint64_t suspend_unfinished(JournalThread& thread, const CallStamp& stamp);
  void restore_unfinished(JournalThread& thread, const CallStamp& stamp, uint64_t entered_record);
  void clear_unfinished(JournalThread& thread);
  // Frees the slot of a thread that is ending.
  void release(JournalThread& thread);

  void append_call(JournalThread& thread, const CallStamp& stamp, Bytes head, std::span<const Bytes> payload = {});
  void append_call(JournalThread& thread, const CallStamp& stamp, Bytes head, PayloadSource& payload);
  void append_input(JournalThread& thread, Bytes head, std::span<const Bytes> payload = {});

  // For events that programs spin on. A loop over up to kMaxRepeatPeriod of them takes constant space.
  // `now_ns` replaces the stamp's end time, and is asked only now and then while the loop goes on.
  using Clock = uint64_t (*)();
  void append_poll(JournalThread& thread, const CallStamp& stamp, Bytes head, Clock now_ns);
  void append_polled_input(JournalThread& thread, Bytes head, Clock now_ns);

  void append(const ProcessImage& process);
  void append(const StoredFile& file);
  // Returns the number by which call sites refer to the module.
  uint32_t append(const Module& module);
  // Something that the user should be told about this recording.
  void append_note(std::string_view text);

  // How the process ends, which a wrapper script may hide from the supervisor. These need no serialising.
  void note_exit(int code);
  void note_fatal_signal(int signal);

  // Counts bytes kept outside the journal against its size limit. False if they do not fit.
  bool charge(uint64_t bytes);
  // Ends the journal here. `reason` completes "the journal is incomplete because ...".
  void mark_incomplete(std::string_view reason);
  [[nodiscard]] bool incomplete() const;
  [[nodiscard]] std::string_view incomplete_reason() const;

 private:
  template <typename Pieces>
  uint64_t append_record(RecordKind kind, JournalThread* thread, const CallStamp* stamp, Bytes head, Pieces& payload);
  void append_linked(RecordKind kind, std::string_view head);
  bool fold(JournalThread& thread, uint64_t hash, uint64_t call, Clock now_ns);
  void count_finished(uint64_t number, uint64_t end_ns);
  CallSlot* claim_slot(JournalThread& thread);

  std::unique_ptr<JournalStorage> storage_;
  std::array<bool, kSlotCount> slot_taken_{};
  uint32_t modules_ = 0;
};

}  // namespace mpirr::format
