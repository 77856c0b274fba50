#include "format/tail_writer.h"

#include <boost/range/adaptor/reversed.hpp>

#include "format/call_codec.h"

namespace mpirr::format {
namespace {

// All of an entry but its head: its kind, eight numbers, and counters with their alignment.
constexpr size_t kMaxEntryOverhead = 1 + 8 * kMaxVarintSize + 4 * sizeof(uint64_t);

}  // namespace

TailWriter::TailWriter(std::span<std::byte> room, uint64_t offset)
    : room_(room), room_offset_(offset), capacity_(room.size() / 2 - sizeof(uint64_t)) {
  std::fill_n(&room[room.size() / 2], sizeof(TailHalf), std::byte{});  // A record that failed may have left bytes.
  begin_half(0);
}

void TailWriter::append_call(uint32_t thread, const CallStamp& stamp, Bytes head) {
  entered_.erase(stamp.number);
  append_loaded(load(thread, stamp, head));
}

// The first time gets a plain entry, the second one with counters, and the later ones only count.
void TailWriter::append_poll(uint32_t thread, const CallStamp& stamp, Bytes head, uint64_t stretch) {
  head = load(thread, stamp, head);
  CallEncoder shortened;
  if (head.size() > capacity_ / 8 && call_.completions.empty()) {
    call_.requests.clear();
    head = shortened.head(call_).outcome(call_).bytes();
  }
  const std::array<uint64_t, 4> place = {thread, stretch, stamp.site.module, stamp.site.offset};
  const auto [tally, is_known] = tallies_.find(checksum(head, checksum(bytes_of(place), 0)));
  if (!is_known) tally = {};
  if (!is_known || (tally.count == 0 && !has_room_for(head))) return append_loaded(head);

  const bool is_new = tally.count++ == 0;
  if (is_new) {
    put(TailEntryKind::kRepeat, {thread, stamp, 0, head}, capacity_);
    tally.counters = last_counters_;
  }
  store_repeat(half_ + tally.counters, offset_ + tally.counters, {tally.count, stamp.number, stamp.end_ns});
  if (is_new) commit();
  ++calls_;
}

void TailWriter::append_entered(uint32_t thread, const CallStamp& stamp, Bytes head) {
  show_module_of(stamp);
  CallEncoder shortened;
  if (head.size() > capacity_ / 8) {
    FieldDecoder in(head);
    decode(in, static_cast<CallHead&>(call_));
    call_.requests.clear();
    head = shortened.head(call_).bytes();
  }
  entered_[stamp.number] = {thread, stamp, std::string(as_text(head))};
  if (entered_.size() > kSlotCount) entered_.erase(entered_.begin());  // Some were left by longjmp.
  put(TailEntryKind::kEntered, {thread, stamp, 0, head}, capacity_) ? commit() : begin_half(0);
}

void TailWriter::append_module(uint32_t number, std::string head) {
  put_module(number, modules_[number] = {std::move(head)}, capacity_) ? commit() : begin_half(0);
}

// Returns the head without the results, which only a replay reads.
Bytes TailWriter::load(uint32_t thread, const CallStamp& stamp, Bytes head) {
  show_module_of(stamp);
  FieldDecoder in(head);
  decode(in, static_cast<CallHead&>(call_));
  decode(in, static_cast<CallOutcome&>(call_));
  static_cast<CallStamp&>(call_) = stamp;
  call_.thread = thread;
  return head.first(head.size() - in.left());
}

void TailWriter::append_loaded(Bytes head) {
  const bool is_worth_a_half = head.size() + kMaxEntryOverhead <= capacity_ / 4;
  if (is_worth_a_half && !has_room_for(head)) begin_half(0);
  ++calls_;
  const bool keeps_summaries_true = summary_.add(call_);
  const bool is_put = keeps_summaries_true && put(TailEntryKind::kCall, {call_.thread, call_, 0, head}, capacity_);
  is_put ? commit() : begin_half(kStandsAlone);
}

void TailWriter::show_module_of(const CallStamp& stamp) {
  const auto found = modules_.find(stamp.site.module);
  if (found == modules_.end()) return;
  const bool was_called_from = std::exchange(found->second.is_called_from, true);
  if (found->second.generation == generation_) return;
  if (put_module(found->first, found->second, capacity_)) return commit();
  if (!was_called_from) begin_half(0);
}

bool TailWriter::put_module(uint32_t number, LateModule& module, size_t end) {
  if (!put(TailEntryKind::kModule, {.stamp = {.site = {number}}, .head = text_bytes(module.head)}, end)) return false;
  module.generation = generation_;
  return true;
}

// False if it might reach beyond `end`. No reader sees it before commit().
bool TailWriter::put(TailEntryKind kind, const TailEntry& entry, size_t end) {
  if (used_ + kMaxEntryOverhead + entry.head.size() > end) return false;
  half_[used_++] = static_cast<std::byte>(kind);
  if (kind == TailEntryKind::kRepeat) {
    last_counters_ = used_ + -used_ % sizeof(uint64_t);
    used_ = last_counters_ + 3 * sizeof(uint64_t);
  }
  FieldEncoder fields;
  encode(fields, entry);
  used_ = store_bytes(half_ + used_, fields.bytes()) - half_;
  return true;
}

bool TailWriter::has_room_for(Bytes head) const { return used_ + kMaxEntryOverhead + head.size() <= capacity_; }

void TailWriter::commit() { publish(reinterpret_cast<TailHalf*>(half_)->commit, sum_.commit(half_, used_)); }

// A quarter is always left for calls, so that the work of a summary is spread over many.
[[gnu::noinline]] void TailWriter::begin_half(uint64_t flags) {
  const size_t begin = generation_ % 2 * room_.size() / 2;
  half_ = &room_[begin];
  offset_ = room_offset_ + begin;
  TailHalf& header = *reinterpret_cast<TailHalf*>(half_);
  publish(header.commit, 0);
  publish(header.generation, ++generation_);
  used_ = sizeof header;
  sum_ = SegmentSum(offset_);
  tallies_.clear();

  // A module that is not yet called from may be by an unfinished call, which is most likely of the newest.
  for (const bool is_called_from : {true, false}) {
    for (auto& [number, module] : boost::adaptors::reverse(modules_)) {
      if (module.is_called_from == is_called_from) put_module(number, module, capacity_ / 8);
    }
  }
  for (const auto& [number, call] : boost::adaptors::reverse(entered_)) {
    const auto& [thread, stamp, head] = call;
    put(TailEntryKind::kEntered, {thread, stamp, 0, text_bytes(head)}, capacity_ * 3 / 8);
  }
  const GapSummary::Encoded summary = summary_.encode(capacity_ * 3 / 4 - used_);
  used_ = store_bytes(half_ + used_, text_bytes(summary.entries)) - half_;
  header.summed_up = calls_;
  header.flags = flags | summary.flags;
  commit();
}

}  // namespace mpirr::format
