// Reads a journal, which may be damaged or hostile, or still being written.
//
// Opening costs the same whatever the journal's length, and memory stays flat while it is read. Every record is
// bounds-checked and its head verified before it is handed out; payloads are verified when asked for. Faults are
// thrown as mpirr::Error, with the file and offset. Byte spans point into the reader and live as long as it does.
// All const functions are thread-safe.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/journal_contents.h"
#include "format/journal_format.h"

namespace mpirr::format {

struct JournalRecord {
  RecordKind kind = RecordKind::kCall;
  uint32_t thread = 0;  // The main thread is 0; others count up in the order of their creation.
  uint64_t offset = 0;
  CallStamp stamp;  // Of kCall and kEntered.
  Repeat repeat;    // Of kRepeat.
  Bytes head;
  uint64_t payload_size = 0;
  uint64_t next_offset = 0;
  uint64_t previous_linked = 0;
};

// A call that a thread was inside when the rank ended.
struct UnfinishedCall {
  uint32_t thread = 0;
  CallStamp stamp;
  Bytes head;
  // A poll or a local call: the rank did not wait in it, though an error in it may have ended the rank. Its time is
  // that of the last finished call.
  bool is_brief = false;
};

struct Incompleteness {
  uint64_t from_call = 0;
  std::string reason;  // Completes "the journal is incomplete because ...".
};

class JournalReader {
 public:
  explicit JournalReader(std::string path);
  JournalReader(const JournalReader&) = delete;
  JournalReader& operator=(const JournalReader&) = delete;
  ~JournalReader();

  [[nodiscard]] const std::string& path() const { return path_; }
  // Counts and times, as they were when the journal was opened.
  [[nodiscard]] const JournalHeader& header() const { return header_; }
  // False if the rank still runs, or its supervisor died with it.
  [[nodiscard]] bool sealed() const { return header_.state == JournalState::kSealed; }
  [[nodiscard]] std::optional<Incompleteness> incomplete() const;
  [[nodiscard]] std::span<const CallSlot> slots() const { return slots_; }

  // None of these scans the journal.
  [[nodiscard]] std::vector<UnfinishedCall> unfinished_calls() const;  // By call number.
  [[nodiscard]] std::optional<ProcessImage> process() const;
  [[nodiscard]] std::vector<Module> modules() const;  // CallSite::module m is element m - 1; check the bound.
  [[nodiscard]] std::vector<StoredFile> stored_files() const;
  [[nodiscard]] std::vector<std::string> notes() const;

  // The record at `offset`, which is kFirstRecordOffset or came from another record. False at the journal's end.
  bool read(uint64_t offset, JournalRecord& record) const;
  [[nodiscard]] Bytes payload(const JournalRecord& record) const;
  // Checks every record and payload.
  void verify() const;

  // Lets the system drop the pages of a part that has been read. Spans into it stay valid.
  void forget(uint64_t from, uint64_t to) const;
  // Throws the error for a fault at `offset`, also for those who decode heads.
  [[noreturn]] void fail(uint64_t offset, std::string_view problem) const;

 private:
  void read_header(int descriptor);
  void decode(uint64_t offset, JournalRecord& record) const;
  template <typename Decode>
  auto linked(RecordKind kind, Decode decode_head) const;

  std::string path_;
  JournalHeader header_{};
  std::vector<CallSlot> slots_;
  Bytes file_;  // Up to the end of the records.
};

// All records in the order in which they were written. Repeats are left folded.
class RecordCursor {
 public:
  explicit RecordCursor(const JournalReader& journal, uint64_t offset = kFirstRecordOffset)
      : journal_(&journal), offset_(offset), forgotten_(offset) {}

  // Null at the end. Valid until the next call.
  const JournalRecord* next();

 private:
  const JournalReader* journal_;
  uint64_t offset_;
  uint64_t forgotten_;
  JournalRecord record_;
};

// The calls and inputs of one thread (kCall, kEntered, kInput) with repeats unfolded, as a replay meets them.
// A repeated call has the time at which its run began, and its exact number unless other threads made calls meanwhile.
class ThreadCursor {
 public:
  ThreadCursor(const JournalReader& journal, uint32_t thread, uint64_t offset = kFirstRecordOffset)
      : journal_(&journal), records_(journal, offset), thread_(thread) {}

  // Null at the end. Valid until the next call.
  const JournalRecord* next();

 private:
  const JournalRecord* remember(const JournalRecord& record);

  const JournalReader* journal_;
  RecordCursor records_;
  uint32_t thread_;
  std::array<JournalRecord, kMaxRepeatPeriod> recent_;  // A ring.
  uint64_t seen_ = 0;
  Repeat repeat_;  // Its count is what is left of it.
  CallStamp last_call_;
};

}  // namespace mpirr::format
