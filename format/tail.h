// The tail of a journal that has run out of room: a fixed stretch after its last record, for the rank's last calls.
//
// It has two halves, which are filled in turn. Each begins with a summary (gap_summary.h) of all calls between the
// last record and itself, so the older half and the calls of the newer tell a diagnosis what it needs. While one is
// begun anew the other stands alone, and so a kill at any instant leaves a whole tail.
#pragma once

#include <cstdint>

#include "format/journal_encoding.h"

namespace mpirr::format {

inline constexpr uint64_t kSmallestTail = 16 << 10;
inline constexpr uint64_t kLargestTail = 1 << 20;
inline constexpr uint64_t kTailAlignment = 2 * sizeof(uint64_t);

// As a slot's `entered_record`: the head is in the tail, under the call's number.
inline constexpr uint64_t kEnteredInTail = 1;

constexpr bool has_tail(const JournalHeader& header) { return header.incomplete_from != 0 && header.tail_size != 0; }

// The length of the file of events.
constexpr uint64_t sealed_length(const JournalHeader& header) {
  return has_tail(header) ? header.tail_offset + header.tail_size : header.end;
}

enum TailFlag : uint64_t {
  kStandsAlone = 1 << 0,           // Its summary has a call that the other half lacks.
  kLacksCounts = 1 << 1,           // Its summary has no counts, and only the newest of the rest.
  kForgetsCommunicators = 1 << 2,  // Its summary leaves out some that were freed, with all that was done on them.
};

struct TailHalf {
  uint64_t commit;      // As a segment's. 0 while the half is not in use.
  uint64_t generation;  // Counts the halves as they begin.
  uint64_t summed_up;   // How many calls its summary stands for.
  uint64_t flags;
};

enum class TailEntryKind : uint8_t {
  kCall = 1,
  kRepeat = 2,   // The same, with counters.
  kEntered = 3,  // The head of a call that has begun, if its slot cannot hold that.
  kModule = 4,   // One that came after the last record. It is the module of the stamp's site.
  kSummary = 5,
};

// What follows an entry's kind, and the counters of a repeat.
struct TailEntry {
  uint32_t thread = 0;
  CallStamp stamp;
  uint64_t count = 0;  // In a summary: how many calls it stands for, or 0 if it is one of them.
  Bytes head;
};

inline void encode(FieldEncoder& out, const TailEntry& entry) {
  const CallStamp& stamp = entry.stamp;
  out.number(entry.thread).number(stamp.number).number(stamp.site.module).number(stamp.site.offset);
  out.number(stamp.start_ns).number(stamp.end_ns - std::min(stamp.start_ns, stamp.end_ns));
  out.number(entry.count).text(as_text(entry.head));
}

inline TailEntry decode_tail_entry(FieldDecoder& in) {
  constexpr uint64_t kMostCalls = uint64_t{1} << 44;  // All of a tail's counts add up without overflow.
  TailEntry entry{static_cast<uint32_t>(in.number(kMaxThreadOrdinal)),
                  {in.number(kMaxStampValue), {static_cast<uint32_t>(in.number(kMaxModules)), in.number()}}};
  entry.stamp.start_ns = in.number(kMaxStampValue);
  entry.stamp.end_ns = entry.stamp.start_ns + in.number(kMaxStampValue - entry.stamp.start_ns);
  entry.count = in.number(kMostCalls);
  entry.head = text_bytes(in.text());
  return entry;
}

}  // namespace mpirr::format
