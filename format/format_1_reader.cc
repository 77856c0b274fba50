#include "format/format_1_reader.h"

#include <algorithm>

#include "format/journal_checksum.h"
#include "format/journal_encoding.h"

namespace mpirr::format {
namespace {

constexpr auto kRepeatKind = RecordKind{4};
constexpr int kPeriodShift = 40;  // It shares a word with the count.

CallStamp decode_stamp(FieldDecoder& in) {
  CallStamp stamp{in.number(kMaxStampValue), {static_cast<uint32_t>(in.number(kMaxModules)), in.number()}};
  stamp.start_ns = in.number(kMaxStampValue);
  stamp.end_ns = stamp.start_ns + in.number(kMaxStampValue);
  return stamp;
}

}  // namespace

const JournalRecord* Format1Reader::next() {
  while (repeat_.count == 0 && folded_.empty()) {
    if (next_ == end_) return nullptr;
    next_ = read(next_, record_);
    file_->pass(record_.offset, next_);
    if (is_linked(record_.kind) || record_.thread != thread_.value_or(record_.thread)) return &record_;
    History& history = threads_[record_.thread];
    if (record_.kind == kRepeatKind) {
      begin_repeat(history);
      continue;
    }
    history.add(record_.offset);
    if (is_stamped(record_.kind)) history.last_call = record_.stamp;
    return &record_;
  }
  if (folded_.empty()) return unfold(threads_[record_.thread]);
  record_ = std::move(folded_.back());
  folded_.pop_back();
  return &record_;
}

Patch Format1Reader::rewrite_linked(std::string_view head) const {
  if (record_.payload.size != 0) file_->fail(record_.offset, "a linked record has a payload");
  const uint64_t begin = record_.offset + sizeof(uint32_t);
  const std::string checked = std::string(as_text(file_->bytes().subspan(begin, next_ - head.size() - begin))) += head;
  const auto sum = static_cast<uint32_t>(checksum(text_bytes(checked), record_.offset));
  return {record_.offset, std::string(as_text(bytes_of(sum))) + checked};
}

// Returns the offset of the next.
uint64_t Format1Reader::read(uint64_t offset, JournalRecord& record) const try {
  if (offset < kFirstRecordOffset || offset > end_) throw Error("no record can be here");
  FieldDecoder in(file_->bytes().subspan(offset, end_ - offset));
  const auto position = [&] { return end_ - in.left(); };
  const auto expected = in.fixed<uint32_t>();
  const uint64_t checked = position();
  record.offset = offset;
  record.kind = in.fixed<RecordKind>();
  if (!is_valid(record.kind) && record.kind != kRepeatKind) throw Error("a record is of no kind");
  record.thread = static_cast<uint32_t>(in.number(kMaxThreadOrdinal));
  const uint64_t head_size = in.number(kMaxHeadSize);
  record.payload.size = in.number();
  record.stamp = is_stamped(record.kind) ? decode_stamp(in) : CallStamp();
  record.previous_linked = is_linked(record.kind) ? in.number(offset - 1) : 0;
  record.head = as_text(in.bytes(head_size));
  if (static_cast<uint32_t>(checksum(file_->bytes().subspan(checked, position() - checked), offset)) != expected) {
    throw Error("a record does not match its checksum");
  }
  record.payload.offset = position();
  in.bytes(record.payload.size);
  if (record.payload.size > 0) record.payload.checksum = in.fixed<uint32_t>();
  record.repeat = record.kind == kRepeatKind ? decode_repeat(in, position()) : Repeat();
  return position();
} catch (const Error& error) {
  file_->fail(offset, error.what());
}

void Format1Reader::begin_repeat(History& history) {
  repeat_ = record_.repeat;
  period_ = repeat_.count >> kPeriodShift;
  repeat_.count -= period_ << kPeriodShift;
  if (period_ == 0 || period_ > std::min(history.seen, kMaxPeriod) || repeat_.count == 0) {
    file_->fail(record_.offset, "a repeat has nothing to repeat");
  }
  if (!thread_) fold(history);
}

void Format1Reader::fold(History& history) {
  const uint64_t count = std::exchange(repeat_.count, 0);
  const uint64_t start_ns = history.last_call.end_ns;
  history.last_call.end_ns = std::max(start_ns, repeat_.last_ns);
  uint64_t calls = 0;
  for (uint64_t i = std::min(period_, count); i-- > 0;) {
    read(history.before(period_ - i), record_);
    if (record_.kind != RecordKind::kCall) continue;
    record_.stamp.start_ns = record_.stamp.end_ns = start_ns;
    record_.repeat = {(count - i + period_ - 1) / period_, repeat_.last_call, history.last_call.end_ns};
    calls += record_.repeat.count;
    folded_.push_back(record_);
  }
  uint64_t number = repeat_.last_call - std::min(repeat_.last_call, calls) + folded_.size();
  for (JournalRecord& call : folded_) call.stamp.number = number--;

  // Once the ring holds nothing but the loop, whole periods no longer change it.
  const uint64_t filling = std::min(count, kMaxPeriod);
  for (uint64_t left = filling + (count - filling) % period_; left > 0; --left) history.add(history.before(period_));
}

// A repeated call has the time at which its run began, and its exact number unless other threads made calls meanwhile.
const JournalRecord* Format1Reader::unfold(History& history) {
  read(history.before(period_), record_);
  history.add(record_.offset);
  --repeat_.count;
  if (!is_stamped(record_.kind)) return &record_;
  CallStamp& last = history.last_call;
  last.number = std::max(repeat_.count == 0 ? repeat_.last_call : 0, last.number + 1);
  record_.stamp = {last.number, record_.stamp.site, last.end_ns, last.end_ns};
  return &record_;
}

}  // namespace mpirr::format
