// The layout of a rank's journal (docs/format-journal.md), shared by its writer and its reader.
//
// A journal is a header, a table of slots for calls in progress, and a sequence of records, which lie in segments
// (segment.h). Their payloads are in two more files. Whatever instant the writer dies at, a reader finds whole records.
// What a call or input record says is opaque here; format/call_* and journal/inputs/ define it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace mpirr::format {

using Bytes = std::span<const std::byte>;

inline constexpr std::array<char, 8> kJournalMagic = {'m', 'p', 'i', 'r', 'r', 'j', 'n', 'l'};
inline constexpr uint32_t kJournalVersion = 2;

// Limits that readers enforce. Payloads have none: they are never copied into memory.
inline constexpr size_t kMaxHeadSize = size_t{1} << 28;
inline constexpr uint32_t kMaxModules = 1 << 16;
inline constexpr uint32_t kMaxThreadOrdinal = 1 << 30;
// Leaves readers room to add and subtract times and call numbers as signed values.
inline constexpr uint64_t kMaxStampValue = uint64_t{1} << 61;

enum class RecordKind : uint8_t {
  kCall = 1,     // A finished MPI call.
  kEntered = 2,  // The start of an MPI call whose note did not fit a slot, or that ran a callback.
  kInput = 3,    // What a clock, a file or the like gave the rank.
  // These form a chain from `JournalHeader::last_linked`, so that they are found without a scan.
  kProcess = 5,
  kModule = 6,
  kNote = 7,
  kStoredFile = 8,
  kPath = 9,
  kRemark = 10,
};

constexpr bool is_linked(RecordKind kind) { return kind >= RecordKind::kProcess; }
constexpr bool is_stamped(RecordKind kind) { return kind == RecordKind::kCall || kind == RecordKind::kEntered; }
constexpr bool is_valid(RecordKind kind) {
  return is_stamped(kind) || kind == RecordKind::kInput || (is_linked(kind) && kind <= RecordKind::kRemark);
}

// Where a call was made from: its return address, as a link-time address in a module.
struct CallSite {
  uint32_t module = 0;  // Counts from 1 in the order of the kModule records; 0 is code in no module.
  uint64_t offset = 0;

  bool operator==(const CallSite&) const = default;
};

// As a site's module: its offset is the number of a CallPath, counted from 1, which has the site and its callers.
inline constexpr uint32_t kPathModule = kMaxModules;

struct CallStamp {
  uint64_t number = 0;  // Counts the rank's MPI calls from 1, over all threads, in the order in which they began.
  CallSite site;
  uint64_t start_ns = 0;  // Monotonic time since `JournalHeader::start_unix_ns`.
  uint64_t end_ns = 0;
};

// How often a poll, a query or an input came again with the same answer. Its record stands where the first of these
// times was. The order among the others is not kept: the program will ask in that order again.
struct Repeat {
  uint64_t count = 0;
  uint64_t last_call = 0;  // The number of the last of them; for an input, of the call before the last.
  uint64_t last_ns = 0;    // A time no later than the last of them, and no more than 64 of the thread's events before.
};

// Where a record's bulk is, which only a replay reads.
struct Payload {
  uint64_t offset = 0;
  uint64_t size = 0;
  uint32_t checksum = 0;
  bool is_input = false;
};

// One as it is read.
struct JournalRecord {
  RecordKind kind = RecordKind::kCall;
  uint32_t thread = 0;  // The main thread is 0; others count up in the order of their creation.
  uint64_t offset = 0;
  CallStamp stamp;                     // Of kCall and kEntered.
  Repeat repeat;                       // Its count is 0 if the record stands for one event.
  uint64_t repeated_calls_before = 0;  // Since the thread's previous record, apart from that one itself.
  std::string head;
  Payload payload;
  uint64_t previous_linked = 0;
};

// Bytes that replace as many at `offset`, in a copy of a journal.
struct Patch {
  uint64_t offset = 0;
  std::string bytes;
};

enum class JournalState : uint32_t { kOpen = 0, kSealed = 1 };

struct JournalHeader {
  std::array<char, 8> magic;
  uint32_t version;
  JournalState state;
  uint64_t end;             // The offset just past the last record.
  uint64_t last_call;       // The highest number of a recorded call. Readers count unfinished calls in.
  uint64_t finished_calls;  // How many calls the records hold, repeats included.
  uint64_t last_ns;         // When the last of those ended.
  uint64_t last_linked;     // The offset of the newest linked record, or 0.
  uint64_t start_unix_ns;
  uint64_t sealed_unix_ns;
  uint64_t incomplete_from;  // The first call that the journal lacks, or 0 if it lacks none.
  uint32_t slots_used;       // Slots beyond these were never written, and may be holes in the file.
  uint16_t exit_code;        // Plus one, if the process has called exit.
  uint16_t fatal_signal;     // If it has seen itself die of one.
  uint64_t seal_checksum;    // Of the header, with this field as 0, and the used slots.
  std::array<char, 240> incomplete_reason;
  // Format 1 has none of the rest.
  uint64_t tail_offset;  // See tail.h.
  uint64_t tail_size;
  uint64_t inputs_end;  // The lengths of the files of payloads.
  uint64_t data_end;
  // If not 0, calls have no payload from this offset on, and the file of those before may have been cut back.
  uint64_t dataless_offset;
  uint64_t dataless_from;  // The number that the next call had then.
  std::array<char, 128> dataless_reason;
};

// The call that one thread is inside.
struct CallSlot {
  uint64_t number;  // 0 if the slot is empty. Written last.
  uint64_t start_ns;
  uint64_t site_offset;
  uint64_t entered_record;  // If not 0, the offset of the kEntered record that holds the head.
  uint32_t site_module;
  uint32_t thread;
  uint32_t head_size;
  std::array<std::byte, 468> head;
};

inline constexpr uint32_t kSlotCount = 127;
inline constexpr uint64_t kFirstRecordOffset = sizeof(JournalHeader) + kSlotCount * sizeof(CallSlot);
static_assert(sizeof(JournalHeader) == 512 && sizeof(CallSlot) == 512 && kFirstRecordOffset == 65536);

}  // namespace mpirr::format
