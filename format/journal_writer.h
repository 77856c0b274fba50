// Appends records to a journal, from inside the rank.
//
// Small records go through a shared mapping, so they outlive SIGKILL and cost no system call; space is reserved before
// it is mapped, so a full disk is an error here and not a SIGBUS. Memory use is bounded, whatever is written.
// Appending never throws or fails: on trouble the journal keeps less, as Stage tells.
//
// Not thread-safe: callers serialise all calls, except that a thread may use its own slot at any time.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "format/journal_contents.h"
#include "format/journal_files.h"
#include "format/segment_writer.h"

namespace mpirr::format {

class TailWriter;

// A payload that is produced piece by piece, so that it never has to be in memory whole.
class PayloadSource {
 public:
  [[nodiscard]] virtual uint64_t size() const = 0;
  // The next piece, which is not empty and stays valid until the next call. Pieces add up to size().
  virtual Bytes next() = 0;

 protected:
  ~PayloadSource() = default;
};

// The writer's memory of one thread.
class JournalThread {
 public:
  constexpr explicit JournalThread(uint32_t ordinal = 0) : ordinal_(ordinal) {}
  [[nodiscard]] uint32_t ordinal() const { return ordinal_; }

 private:
  friend class JournalWriter;

  // A thread's events since its last one that cannot repeat.
  struct Stretch {
    uint64_t begun_at = 0;  // The offset of that one.
    uint32_t repetitions = 0;
    uint32_t repeats = 0;  // How many of its records have counters.
  };

  uint32_t ordinal_;
  CallSlot* slot_ = nullptr;
  Stretch stretch_;
  uint64_t repeated_calls_ = 0;  // Since its last record.
  uint64_t polled_ns_ = 0;
};

class JournalWriter {
 public:
  static constexpr uint64_t kNoLimit = UINT64_MAX;

  // What it still takes. It only ever goes down this list.
  enum class Stage : uint8_t {
    kAll,
    kOrder,      // All but the payloads of calls.
    kLastCalls,  // It is incomplete, and has a tail (tail.h).
    kNothing,
  };

  // Starts a journal in private memory, for a process that may never turn out to be a rank.
  explicit JournalWriter(uint64_t start_unix_ns);
  JournalWriter(const JournalWriter&) = delete;
  JournalWriter& operator=(const JournalWriter&) = delete;
  ~JournalWriter();

  // Creates the files, moves what has been written so far into them, and writes there from now
  // on. Throws mpirr::Error if it exists or cannot be made. rr stops the rank at each system call on a mapped file, so
  // `under_rr` makes fewer of them.
  void create_file(const std::string& path, uint64_t size_limit = kNoLimit, bool under_rr = false);

  // Notes that `thread` is inside a call, until the next call is appended for that thread.
  void note_unfinished(JournalThread& thread, const CallStamp& stamp, Bytes head);
  // The same, if that can be done in the thread's own slot, which needs no serialising.
  static bool try_note_unfinished(JournalThread& thread, const CallStamp& stamp, Bytes head);
  // Turns the thread's note into a kEntered record, so that nested calls can follow. Returns the record's offset,
  // with which restore_unfinished() puts the note back.
  uint64_t suspend_unfinished(JournalThread& thread, const CallStamp& stamp);
  void restore_unfinished(JournalThread& thread, const CallStamp& stamp, uint64_t entered_record);
  static void clear_unfinished(JournalThread& thread);
  // Frees the slot of a thread that is ending.
  void release(JournalThread& thread);

  void append_call(JournalThread& thread, const CallStamp& stamp, Bytes head, Bytes payload = {});
  void append_call(JournalThread& thread, const CallStamp& stamp, Bytes head, PayloadSource& payload);
  void append_input(JournalThread& thread, Bytes head, Bytes payload = {});

  // For events that programs spin on. The first `request_size` bytes of a head say what was asked. For as long as a
  // thread has only such events, and a request gets the answer that it got last, they take no more space.
  // `now_ns` replaces the stamp's times, and is asked only now and then while the loop goes on.
  using Clock = uint64_t (*)();
  void append_poll(JournalThread& thread, const CallStamp& stamp, Bytes head, size_t request_size, Clock now_ns);
  void append_polled_input(JournalThread& thread, Bytes head, size_t request_size);

  void append(const ProcessImage& process);
  void append(const StoredFile& file);
  // Returns the number by which call sites refer to the module.
  uint32_t append(const Module& module);
  // Something that the user should be told about this recording.
  void append_note(std::string_view text);
  // `head` is that of a CallPath. Returns its number, or 0 if it is not recorded.
  uint32_t append_path(std::string_view head) { return append_linked(RecordKind::kPath, head) ? ++paths_ : 0; }
  bool append(const Remark& remark) { return append_linked(RecordKind::kRemark, encode(remark)); }

  // How the process ends, which a wrapper script may hide from the supervisor. These need no serialising.
  void note_exit(int code);
  void note_fatal_signal(int signal);
  // Whether a SIGBUS at this address was the journal's own. If so it has ended, and the store can be made again.
  bool survive_bus_error(const void* address) { return files_.give_up_at(address); }

  // From now on, the payloads of calls are left out, and need not be given.
  void keep_no_data() { files_.drop_data(""); }
  // Needs no serialising.
  [[nodiscard]] bool keeps_data() const { return files_.keeps_data(); }

  // Count a file outside the journal against its size limit. False if it does not fit. An input, which a rerun needs,
  // takes the place of data.
  bool charge(uint64_t bytes) { return !incomplete() && files_.take_for_stored_file(bytes, false); }
  bool charge_data(uint64_t bytes) { return files_.take_for_stored_file(bytes, true); }
  // Ends the journal here, without a tail. `reason` completes "the journal is incomplete because ...".
  void mark_incomplete(std::string_view reason);
  [[nodiscard]] bool incomplete() const { return header_.incomplete_from != 0; }
  // Whether it is past Stage::kAll, other than by keep_no_data().
  [[nodiscard]] bool has_given_up() const { return files_.has_given_up; }
  [[nodiscard]] Stage stage() const;
  [[nodiscard]] uint64_t last_call_ns() const { return header_.last_ns; }
  [[nodiscard]] std::string_view incomplete_reason() const { return header_.incomplete_reason.data(); }
  [[nodiscard]] std::string_view dataless_reason() const { return header_.dataless_reason.data(); }

 private:
  using Event = SegmentWriter::Event;

  // The latest answer to a request. Each new one begins a generation.
  struct Answer {
    uint64_t hash;
    uint64_t generation;
  };
  // What one place in the program has asked of it.
  struct Tally {
    uint64_t generation;
    uint64_t counters;  // Their offset, if `count` is not 0.
    uint64_t count;
  };

  template <typename Write>
  bool attempt(Write write);
  void begin_tail(std::string_view reason);
  template <typename Write>
  void write_tail(Write write);
  uint64_t append_to_tail(RecordKind kind, JournalThread& thread, const CallStamp& stamp, Bytes head);
  void append_poll_to_tail(JournalThread& thread, CallStamp stamp, Bytes head, Clock now_ns);
  template <typename Pieces>
  Payload store_payload(RecordKind kind, Pieces& pieces);
  template <typename Pieces>
  uint64_t append_once(RecordKind kind, JournalThread& thread, const CallStamp& stamp, Bytes head, Pieces& pieces);
  bool append_repeatable(RecordKind kind, JournalThread& thread, CallStamp stamp, Bytes head, size_t request_size,
                         Clock now_ns);
  Tally* find_tally(const JournalThread& thread, const Event& event, size_t request_size);
  uint64_t append_record(JournalThread& thread, Event event);
  bool append_linked(RecordKind kind, std::string_view head);
  void count_finished(uint64_t number, uint64_t end_ns);
  CallSlot* claim_slot(JournalThread& thread);
  [[nodiscard]] CallSlot* slots() const { return reinterpret_cast<CallSlot*>(&header_ + 1); }

  JournalFiles files_;
  JournalHeader& header_ = files_.header;
  SegmentWriter segments_{files_.events, header_};
  std::unique_ptr<TailWriter> tail_;

  ForgetfulMap<Answer> answers_;
  ForgetfulMap<Tally> tallies_;
  uint64_t tallied_segment_ = 0;
  uint64_t generations_ = 0;

  std::array<bool, kSlotCount> slot_taken_{};
  uint32_t modules_ = 0;
  uint32_t paths_ = 0;
};

}  // namespace mpirr::format
