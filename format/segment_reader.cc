#include "format/segment_reader.h"

#include "format/edits.h"

namespace mpirr::format {

const JournalRecord* SegmentReader::next() {
  while (wanted_ < end_) {
    if (segment_ == 0) enter(segment_around(wanted_));
    if (next_ == limit_) {
      if (header_.size >= end_ - segment_) break;
      file_->pass(segment_, segment_ + header_.size);
      enter(segment_ + header_.size);
      continue;
    }
    FieldDecoder in(file_->bytes().subspan(next_, limit_ - next_));
    try {
      JournalRecord& record = decode(in);
      record.offset = std::exchange(next_, limit_ - in.left());
      if (record.offset < wanted_) continue;
      wanted_ = next_;
      return &record;
    } catch (const Error& error) {
      file_->fail(next_, error.what());
    }
  }
  return nullptr;
}

void SegmentReader::jump_to_linked(uint64_t offset) {
  if (offset < segment_ || offset >= limit_) enter(segment_around(offset));
  if (offset < segment_ + sizeof header_ || offset >= limit_) file_->fail(offset, "no record can be here");
  wanted_ = next_ = offset;
}

Patch SegmentReader::rewrite_linked(std::string_view head) const {
  Patch patch{segment_, std::string(as_text(file_->bytes().subspan(segment_, header_.used())))};
  patch.bytes.replace(next_ - head.size() - segment_, head.size(), head);
  const std::string padded = patch.bytes + std::string(sizeof(uint64_t), '\0');
  const uint64_t commit = SegmentSum(segment_).commit(text_bytes(padded).data(), header_.used());
  patch.bytes.replace(0, sizeof commit, as_text(bytes_of(commit)));
  return patch;
}

// Or the first, if there is none.
template <typename Predicate>
uint64_t SegmentReader::last_segment_that(Predicate predicate) const {
  uint64_t low = kFirstRecordOffset;
  for (uint64_t step = std::bit_floor(end_); step >= kSegmentSize; step /= 2) {
    if (low + step >= end_) continue;
    const uint64_t segment = segment_around(low + step);
    const std::optional<SegmentHeader> header = header_at(segment);
    if (header && predicate(*header, segment)) low += step;
  }
  return segment_around(low);
}

uint64_t SegmentReader::find_call(uint64_t number) const {
  return last_segment_that([&](const SegmentHeader& header, uint64_t) { return header.last_call < number; });
}

uint64_t SegmentReader::find_data(uint64_t data_offset, uint64_t offset) const {
  return last_segment_that([&](const SegmentHeader& header, uint64_t segment) {
    return segment < offset && header.data_offset <= data_offset;
  });
}

std::optional<SegmentHeader> SegmentReader::header_at(uint64_t offset) const {
  if (offset + sizeof(SegmentHeader) > end_) return std::nullopt;
  const std::byte* const place = &file_->bytes()[offset];
  const uint64_t commit = __atomic_load_n(reinterpret_cast<const uint64_t*>(place), __ATOMIC_ACQUIRE);
  SegmentHeader header{};
  std::memcpy(&header, place, sizeof header);
  header.commit = commit;
  return header.mark == header.right_mark(offset) ? std::optional(header) : std::nullopt;
}

// If that segment's header is damaged, this is an earlier one, from which a reader runs into the damage.
uint64_t SegmentReader::segment_around(uint64_t offset) const {
  const uint64_t within = std::max(std::min(offset, end_), kFirstRecordOffset) - kFirstRecordOffset;
  uint64_t segment = kFirstRecordOffset + within / kSegmentSize * kSegmentSize;
  while (segment > kFirstRecordOffset && !header_at(segment)) segment -= kSegmentSize;
  return segment;
}

void SegmentReader::enter(uint64_t segment) {
  const std::optional<SegmentHeader> header = header_at(segment);
  Bytes rest = file_->bytes().subspan(segment);
  // Near a limit, a running rank lengthens the file within a segment.
  const std::string grown = header && header->used() > rest.size() ? file_->read_anew(segment, header->used()) : "";
  if (!grown.empty()) rest = text_bytes(grown);
  if (!header || header->size % kSegmentSize != 0 || header->used() < sizeof *header ||
      header->used() > std::min<uint64_t>(header->size, rest.size())) {
    file_->fail(segment, "the header of a segment is malformed");
  }
  const bool is_last = header->size >= end_ - segment;
  const Bytes unused = is_last ? Bytes() : rest.first(header->size).subspan(header->used());
  if (SegmentSum(segment).commit(rest.data(), header->used()) != header->commit ||
      std::ranges::any_of(unused, [](std::byte byte) { return byte != std::byte{}; })) {
    file_->fail(segment, fmt::format("the records from here to offset {} do not match their checksum",
                                     is_last ? end_ : segment + header->size));
  }
  segment_ = segment;
  header_ = *header;
  next_ = segment + sizeof header_;
  limit_ = std::min(segment + header_.used(), end_);  // A running rank has gone on.
  shapes_.clear();
}

JournalRecord& SegmentReader::decode(FieldDecoder& in) {
  const uint64_t tag = in.number();
  const uint64_t number = tag >> kRecordFlagBits;
  if (number > shapes_.size()) throw Error("a record has no shape");
  if (number == 0) {
    const auto kind = in.fixed<RecordKind>();
    if (!is_valid(kind)) throw Error("a record is of no kind");
    if (is_linked(kind)) {
      linked_.kind = kind;
      linked_.previous_linked = in.number(next_ - 1);
      linked_.head = in.text();
      return linked_;
    }
    define_shape(kind, in);
  }
  auto& [record, varying] = number == 0 ? shapes_.back() : shapes_[number - 1];

  if ((tag & kResizesPayload) != 0) record.payload.size = in.number();
  const int64_t jump = (tag & kIsIrregular) != 0 ? in.integer() : 0;
  const uint64_t irregularity = (tag & kIsIrregular) != 0 ? in.number() : 0;
  record.repeated_calls_before = irregularity >> kRecordFlagBits;
  record.repeat = {};
  if ((irregularity & kIsRepeat) != 0) {
    in.bytes((in.left() - limit_) % sizeof(uint64_t));
    record.repeat = decode_repeat(in, limit_ - in.left());
    if (in.number() != 0 || record.repeat.count == 0 || record.payload.size != 0) throw Error("a repeat is malformed");
  }
  if (is_stamped(record.kind)) decode_stamp(in, jump, record.stamp);
  if (record.payload.size > 0) record.payload.checksum = in.fixed<uint32_t>();
  uint64_t& next_payload = record.payload.is_input ? header_.inputs_offset : header_.data_offset;
  record.payload.offset = std::exchange(next_payload, next_payload + record.payload.size);

  if (!is_short_head(record.head.size())) {
    apply_splices(in, record.head);
    return record;
  }
  if ((irregularity & kWidensMask) != 0) varying = decode_mask(in, record.head.size());
  const std::string_view bytes = as_text(in.bytes(varying.size()));
  for (size_t i = 0; i < bytes.size(); ++i) record.head[varying[i]] = bytes[i];
  return record;
}

void SegmentReader::define_shape(RecordKind kind, FieldDecoder& in) {
  JournalRecord& record = shapes_.emplace_back().record;
  record.kind = kind;
  record.payload.is_input = kind == RecordKind::kInput;
  record.thread = static_cast<uint32_t>(in.number(kMaxThreadOrdinal));
  if (is_stamped(kind)) record.stamp.site = {static_cast<uint32_t>(in.number(kMaxModules)), in.number()};
}

void SegmentReader::decode_stamp(FieldDecoder& in, int64_t jump, CallStamp& stamp) {
  constexpr uint64_t kLatest = kMaxStampValue / kTimeUnitNs;
  stamp.number = header_.last_call += 1 + static_cast<uint64_t>(jump);
  const uint64_t start = header_.last_time + in.integer();
  if (stamp.number > kMaxStampValue || start > kLatest) throw Error("a call has an impossible number or time");
  header_.last_time = start + in.number(kLatest);
  stamp.start_ns = start * kTimeUnitNs;
  stamp.end_ns = header_.last_time * kTimeUnitNs;
}

}  // namespace mpirr::format
