#include "format/segment_writer.h"

namespace mpirr::format {
namespace {

// All of a record but its head: eleven numbers, the counters and their alignment, a checksum, and a word to spare.
constexpr size_t kMaxStampSize = 11 * kMaxVarintSize + 48;
constexpr size_t kMaxShortRecord = kMaxStampSize + 2 * kLongestShortHead;

// A long head is worth its segment only if many edits of it fit there too.
constexpr size_t kRoomPerHeadByte = 4;
constexpr size_t kRoomPerRepeat = 256;
constexpr uint64_t kLargestSegmentForLoops = 32 * kSegmentSize;

uint64_t shape_hash(const SegmentWriter::Event& event) {
  const uint64_t length = std::min(event.head.size(), kLongestShortHead + 1);
  const uint64_t rest = uint64_t{event.thread} << 32 | event.stamp.site.module << 12 | length << 4;
  return (event.stamp.site.offset * kGoldenRatio ^ (rest + static_cast<uint64_t>(event.kind))) * kGoldenRatio;
}

}  // namespace

SegmentWriter::SegmentWriter(JournalStorage& file, JournalHeader& header) : file_(file), header_(header) {
  begin_segment(0);
}

uint64_t SegmentWriter::write(const Event& event) {
  const size_t size = event.head.size();
  if (room() < kMaxShortRecord && !extend(kMaxShortRecord)) begin_segment(size);
  const auto [shape, is_known] = shapes_.find(shape_hash(event));
  if (!is_known) shape.number = 0;
  if (!is_known || !is_short_head(size)) return write_spliced(event, shape);
  const bool widens_mask = !shape.varying.cover(shape.head, event.head);
  std::byte* out = store_stamp(event, shape, widens_mask);
  if (widens_mask) out = shape.varying.widen(out, shape.head, event.head);
  return end_record(shape.varying.store(out, event.head));
}

[[gnu::noinline]] uint64_t SegmentWriter::write_spliced(const Event& event, Shape& shape) {
  const std::string edits = describe_splices(shape.number != 0 ? shape.head : std::string_view(), as_text(event.head));
  if (room() < kMaxStampSize + edits.size() && !extend(kMaxStampSize + edits.size())) {
    begin_segment(event.head.size());
    return write(event);
  }
  shape.head = as_text(event.head);
  if (shape.number == 0) shape.payload_size = 0;
  shape.varying.clear();
  return end_record(store_bytes(store_stamp(event, shape, false), text_bytes(edits)));
}

uint64_t SegmentWriter::write_linked(RecordKind kind, std::string_view head) {
  if (room() < kMaxStampSize + head.size() && !extend(kMaxStampSize + head.size())) begin_segment(head.size());
  std::byte* out = next_;
  for (const uint64_t number : {0UL, static_cast<uint64_t>(kind), header_.last_linked, head.size()}) {
    out = store_varint(out, number);
  }
  return end_record(store_bytes(out, text_bytes(head)));
}

// A kill between the two stores leaves a few bytes that no reader looks at.
void SegmentWriter::commit() {
  const uint64_t commit = sum_.commit(segment_, next_ - segment_);
  publish(header_.end, offset_of(next_));
  publish(reinterpret_cast<SegmentHeader*>(segment_)->commit, commit);
}

std::byte* SegmentWriter::store_stamp(const Event& event, Shape& shape, bool widens_mask) {
  const bool is_call = is_stamped(event.kind);
  const uint64_t jump = is_call ? event.stamp.number - std::exchange(last_call_, event.stamp.number) - 1 : 0;
  const uint64_t irregularity = event.repeated_calls_before << kRecordFlagBits |
                                (event.repeat != nullptr ? kIsRepeat : 0) | (widens_mask ? kWidensMask : 0);
  const bool is_irregular = (jump | irregularity) != 0;
  const bool resizes = event.payload.size != shape.payload_size;
  std::byte* out = store_varint(
      next_, shape.number << kRecordFlagBits | (resizes ? kResizesPayload : 0) | (is_irregular ? kIsIrregular : 0));
  if (shape.number == 0) out = store_definition(out, event, shape);
  if (resizes) out = store_varint(out, shape.payload_size = event.payload.size);
  if (is_irregular) {
    out = store_varint(out, zigzag(static_cast<int64_t>(jump)));
    out = store_varint(out, irregularity);
    if (event.repeat != nullptr) out = store_counters(out, *event.repeat);
  }
  if (is_call) {
    const uint64_t start = event.stamp.start_ns / kTimeUnitNs;
    out = store_varint(out, zigzag(static_cast<int64_t>(start - last_time_)));
    last_time_ = std::max(start, event.stamp.end_ns / kTimeUnitNs);
    out = store_varint(out, last_time_ - start);
  }
  return event.payload.size > 0 ? store_bytes(out, bytes_of(event.payload.checksum)) : out;
}

std::byte* SegmentWriter::store_definition(std::byte* out, const Event& event, Shape& shape) {
  shape.number = ++shape_count_;
  out = store_varint(store_varint(out, static_cast<uint64_t>(event.kind)), event.thread);
  return is_stamped(event.kind) ? store_varint(store_varint(out, event.stamp.site.module), event.stamp.site.offset)
                                : out;
}

// They are aligned, since a reader would see half of a store that crosses a cache line. A zero follows, so that no
// segment ends in one.
std::byte* SegmentWriter::store_counters(std::byte* out, const Repeat& repeat) {
  out = std::fill_n(out, -offset_of(out) % sizeof(uint64_t), std::byte{});
  last_counters_ = offset_of(out);
  store_repeat(out, last_counters_, repeat);
  return store_varint(out + 3 * sizeof(uint64_t), 0);
}

// Near a limit, a segment gets its room bit by bit. False if it is too small for so much more.
[[gnu::noinline]] bool SegmentWriter::extend(size_t needed) {
  const uint64_t used = next_ - segment_;
  if (used + needed > size_) return false;
  map(used, needed);
  return true;
}

[[gnu::noinline]] void SegmentWriter::begin_segment(size_t head_size) {
  if (head_size > kMaxHeadSize) throw Error("the description of one call took more than 256 MiB");
  std::fill_n(next_, std::min(room(), sizeof(uint64_t)),
              std::byte{});  // The last record may have left more than its own.
  const uint64_t for_loops = std::min(std::exchange(longest_loop_, 0) * kRoomPerRepeat, kLargestSegmentForLoops);
  offset_ += size_;
  size_ = (std::max(kRoomPerHeadByte * head_size, for_loops) / kSegmentSize + 1) * kSegmentSize;
  map(sizeof(SegmentHeader), kMaxShortRecord + head_size);

  shapes_.clear();
  shape_count_ = 0;
  last_call_ = header_.last_call;
  SegmentHeader& header =
      *new (segment_) SegmentHeader{0, size_, last_call_, last_time_, header_.data_end, header_.inputs_end};
  header.mark = header.right_mark(offset_);
  sum_ = SegmentSum(offset_);
  header.commit = sum_.commit(segment_, sizeof header);
}

void SegmentWriter::map_again() { map(next_ - segment_, 0); }

void SegmentWriter::map(uint64_t used, size_t needed) {
  const std::span<std::byte> part = file_.part(offset_, used + needed, size_);
  segment_ = part.data();
  next_ = segment_ + used;
  limit_ = segment_ + part.size();
}

}  // namespace mpirr::format
