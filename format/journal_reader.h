// Reads a journal, which may be damaged or hostile, or still being written.
//
// Opening costs the same whatever the journal's length, and memory stays flat while it is read. Every record is
// bounds-checked and verified before it is handed out. Payloads are read only through a JournalData. Faults are thrown
// as mpirr::Error, with the file and offset. All const functions are thread-safe.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "format/format_1_reader.h"
#include "format/journal_contents.h"
#include "format/journal_snapshot.h"
#include "format/segment_reader.h"
#include "format/tail_reader.h"

namespace mpirr::format {

// A call that a thread was inside when the rank ended.
struct UnfinishedCall {
  uint32_t thread = 0;
  CallStamp stamp;
  std::string head;
  // A poll or a local call: the rank did not wait in it, though an error in it may have ended the rank. Its time is
  // that of the last finished call.
  bool is_brief = false;
};

struct Incompleteness {
  uint64_t from_call = 0;
  std::string reason;  // Completes "the journal is incomplete because ...".
};

// How much of an incomplete journal to read.
enum class Extent : uint8_t {
  kUnbroken,     // Up to where it became so, which is all that a replay or a rerun can follow.
  kLastCalls,    // Then the rank's last calls, if it has them.
  kWithSummary,  // And before those, what stands for the calls between; see gap_summary.h.
};

class JournalReader {
 public:
  explicit JournalReader(const std::string& path);

  [[nodiscard]] const std::string& path() const { return file_.path(); }
  // Counts and times, as they were when the journal was opened.
  [[nodiscard]] const JournalHeader& header() const { return front_.header; }
  // False if the rank still runs, or its supervisor died with it.
  [[nodiscard]] bool sealed() const { return header().state == JournalState::kSealed; }
  [[nodiscard]] std::optional<Incompleteness> incomplete() const;
  // The first call whose payload is not kept, which is 1 under the order engine. It may read one segment.
  [[nodiscard]] std::optional<uint64_t> dataless_from() const;
  // Completes "it has no data because ...". Empty if it has all, or none was wanted.
  [[nodiscard]] std::string dataless_reason() const;
  // Whether the record is a call that may have had a payload, which is not kept.
  [[nodiscard]] bool lacks_data_of(const JournalRecord& record) const;
  [[nodiscard]] std::span<const CallSlot> slots() const { return front_.slots; }

  // None of these scans the journal.
  [[nodiscard]] std::vector<UnfinishedCall> unfinished_calls(Extent extent = Extent::kUnbroken) const;  // By number.
  [[nodiscard]] std::optional<LastCalls> last_calls() const;
  [[nodiscard]] std::optional<ProcessImage> process() const;
  [[nodiscard]] std::vector<Module> modules() const;  // CallSite::module m is element m - 1; check the bound.
  [[nodiscard]] std::vector<StoredFile> stored_files() const;
  [[nodiscard]] std::vector<std::string> notes() const;
  [[nodiscard]] std::vector<CallPath> paths() const;  // Likewise from 1.
  [[nodiscard]] std::vector<Remark> remarks() const;

  // Where to start reading, for the call with this number and those after it.
  [[nodiscard]] uint64_t find_call(uint64_t number) const;

  // Checks every record and payload.
  void verify() const;
  // What to change in a copy of the journal so that it says less of the process: `edit` may only leave things out.
  [[nodiscard]] std::vector<Patch> patch_process(const std::function<void(ProcessImage&)>& edit) const;

  // Throws the error for a fault at `offset`, also for those who decode heads.
  [[noreturn]] void fail(uint64_t offset, std::string_view problem) const { file_.fail(offset, problem); }

 private:
  friend class RecordCursor;

  template <typename Visit>
  void for_each_linked(RecordKind kind, Visit visit) const;
  template <typename Decode>
  auto linked(RecordKind kind, Decode decode_head) const;

  JournalSnapshot front_;
  MappedFile file_;  // Mapped after that, since the file of a running rank grows.
};

// The payloads of a journal's records.
class JournalData {
 public:
  explicit JournalData(const JournalReader& journal);

  // Verified bytes, which live as long as this does. For an input, or for a call of a sealed journal.
  [[nodiscard]] Bytes read(const Payload& payload) const;
  // For any record; nothing if its data is not kept. A running rank may take data back, so that is put into `copy`.
  [[nodiscard]] std::optional<Bytes> read(const JournalRecord& record, std::unique_ptr<std::string>& copy) const;

 private:
  [[nodiscard]] const MappedFile& file_of(const Payload& payload) const { return payload.is_input ? inputs_ : data_; }

  const JournalReader* journal_;
  MappedFile data_;
  MappedFile inputs_;
};

// Records in the order in which they were written: all of them, or the calls and inputs of one thread.
class RecordCursor {
 public:
  // `offset` is that of a record, or came from offset() or find_call().
  explicit RecordCursor(const JournalReader& journal, uint64_t offset = kFirstRecordOffset,
                        std::optional<uint32_t> thread = std::nullopt);

  // Null at the end. Valid until the next call.
  const JournalRecord* next();
  // Where a cursor would start that is to go on from here.
  [[nodiscard]] uint64_t offset() const;

 private:
  friend class JournalReader;

  std::variant<SegmentReader, Format1Reader> reader_;
  std::optional<uint32_t> thread_;
};

}  // namespace mpirr::format
