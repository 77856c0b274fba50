#include "format/tail_reader.h"

#include "format/segment.h"

namespace mpirr::format {
namespace {

struct UsedHalf {
  TailHalf header;
  uint64_t offset;
  Bytes entries;
};

void add_entry(LastCalls& last, FieldDecoder& in, uint64_t offset, bool with_summary) {
  const auto kind = in.fixed<TailEntryKind>();
  Repeat repeat;
  if (kind == TailEntryKind::kRepeat) {
    const uint64_t padding = in.bytes(-(offset + 1) % sizeof(uint64_t)).size();
    repeat = decode_repeat(in, offset + 1 + padding);
  }
  const TailEntry entry = decode_tail_entry(in);
  JournalRecord record{.thread = entry.thread,
                       .offset = offset,
                       .stamp = entry.stamp,
                       .repeat = repeat,
                       .head = std::string(as_text(entry.head))};
  switch (kind) {
    case TailEntryKind::kCall:
    case TailEntryKind::kRepeat: last.calls.push_back(std::move(record)); break;
    case TailEntryKind::kEntered: last.entered[entry.stamp.number] = std::move(record.head); break;
    case TailEntryKind::kModule:
      if (entry.stamp.site.module == 0) throw Error("a module has no number");
      last.modules[entry.stamp.site.module] = decode_module(entry.head);
      break;
    case TailEntryKind::kSummary:
      record.repeat.count = entry.count;
      if (with_summary) last.summary.push_back(std::move(record));
      break;
    default: throw Error("one of the last calls is of no kind");
  }
}

// The older first.
std::vector<UsedHalf> used_halves(const MappedFile& file, uint64_t offset, Bytes tail) {
  std::vector<UsedHalf> halves;
  for (const uint64_t begin : {0UL, tail.size() / 2}) {
    const Bytes bytes = tail.subspan(begin, tail.size() / 2);
    const auto header = FieldDecoder(bytes).fixed<TailHalf>();
    const auto used = static_cast<uint32_t>(header.commit);
    if (header.commit == 0) continue;
    if (used < sizeof header || used > bytes.size() - sizeof(uint64_t) ||
        SegmentSum(offset + begin).commit(bytes.data(), used) != header.commit) {
      file.fail(offset + begin, "its last calls do not match their checksum");
    }
    halves.push_back({header, offset + begin + sizeof header, bytes.first(used).subspan(sizeof header)});
  }
  if (halves.empty()) file.fail(offset, "its last calls are gone");
  std::ranges::sort(halves, {}, [](const UsedHalf& half) { return half.header.generation; });
  return halves;
}

}  // namespace

LastCalls decode_tail(const MappedFile& file, uint64_t offset, Bytes tail) {
  std::vector<UsedHalf> halves = used_halves(file, offset, tail);
  const uint64_t older = halves.front().header.flags;
  const uint64_t newer = halves.back().header.flags;
  // Counts are worth more than some more calls.
  if ((newer & kStandsAlone) != 0 || (older & ~newer & kLacksCounts) != 0) halves = {halves.back()};

  const TailHalf& first = halves.front().header;
  LastCalls last{first.summed_up, (first.flags & kLacksCounts) != 0, (first.flags & kForgetsCommunicators) != 0};
  for (const UsedHalf& half : halves) {
    for (FieldDecoder in(half.entries); in.left() > 0;) {
      const uint64_t place = half.offset + half.entries.size() - in.left();
      try {
        add_entry(last, in, place, &half == &halves.front());
      } catch (const Error& error) {
        file.fail(place, error.what());
      }
    }
  }
  return last;
}

}  // namespace mpirr::format
