#include "format/journal_writer.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "format/journal_checksum.h"
#include "format/journal_encoding.h"
#include "format/journal_storage.h"

namespace mpirr::format {
namespace {

using RecordChecksum = uint32_t;

// The kind, and at most eight numbers.
constexpr size_t kMaxPrefixSize = 1 + 8 * kMaxVarintSize;

// Reading the clock is most of the cost of a repeated poll, and under rr it makes the trace grow.
constexpr uint64_t kRepeatsPerClockReading = 64;

// Large payloads are hashed and written in steps of this size, so that the second pass finds them in the cache.
constexpr size_t kPayloadStep = 256 << 10;

// Stores one word after all earlier stores and before all later ones, as seen by whoever reads after a kill.
void publish(uint64_t& word, uint64_t value) {
  std::atomic_ref(word).store(value, std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

// Gives a list of spans the shape of a PayloadSource, without its virtual calls.
class SpanPieces {
 public:
  explicit SpanPieces(std::span<const Bytes> pieces = {}) : pieces_(pieces) {
    for (const Bytes piece : pieces) size_ += piece.size();
  }

  [[nodiscard]] uint64_t size() const { return size_; }

  Bytes next() {
    while (pieces_[index_].empty()) ++index_;
    return pieces_[index_++];
  }

 private:
  std::span<const Bytes> pieces_;
  size_t index_ = 0;
  uint64_t size_ = 0;
};

struct RecordPrefix {
  RecordKind kind;
  uint32_t thread;
  uint64_t head_size;
  uint64_t payload_size;
  const CallStamp* stamp;
  uint64_t previous_linked;

  std::byte* store(std::byte* out) const {
    *out++ = static_cast<std::byte>(kind);
    out = store_varint(out, thread);
    out = store_varint(out, head_size);
    out = store_varint(out, payload_size);
    if (stamp != nullptr) {
      out = store_varint(out, stamp->number);
      out = store_varint(out, stamp->site.module);
      out = store_varint(out, stamp->site.offset);
      out = store_varint(out, stamp->start_ns);
      out = store_varint(out, stamp->end_ns - std::min(stamp->start_ns, stamp->end_ns));
    }
    return is_linked(kind) ? store_varint(out, previous_linked) : out;
  }
};

std::byte* store_bytes(std::byte* out, Bytes bytes) {
  if (!bytes.empty()) std::memcpy(out, bytes.data(), bytes.size());
  return out + bytes.size();
}

template <typename Pieces>
Bytes next_piece(Pieces& payload, uint64_t left) {
  const Bytes piece = payload.next();
  if (piece.empty() || piece.size() > left) throw Error("a message was not of the size that MPI gave for it");
  return piece;
}

// Both return the offset just past the record.
template <typename Pieces>
uint64_t write_small_record(std::byte* record, uint64_t offset, const RecordPrefix& prefix, Bytes head,
                            Pieces& payload) {
  std::byte* const checked = record + sizeof(RecordChecksum);
  std::byte* out = store_bytes(prefix.store(checked), head);
  const Bytes prefix_and_head(checked, out);
  if (prefix.payload_size > 0) {
    std::byte* const begin = out;
    for (std::byte* const end = out + prefix.payload_size; out != end;) {
      out = store_bytes(out, next_piece(payload, static_cast<uint64_t>(end - out)));
    }
    out = store_bytes(out, bytes_of(static_cast<RecordChecksum>(checksum({begin, out}, 0))));
  }
  store_bytes(record, bytes_of(static_cast<RecordChecksum>(checksum(prefix_and_head, offset))));
  return offset + static_cast<uint64_t>(out - record);
}

template <typename Pieces>
uint64_t write_large_record(JournalStorage& storage, uint64_t offset, const RecordPrefix& prefix, Bytes head,
                            Pieces& payload) {
  std::string start(sizeof(RecordChecksum) + kMaxPrefixSize + head.size(), '\0');
  auto* const begin = reinterpret_cast<std::byte*>(start.data());
  std::byte* const checked = begin + sizeof(RecordChecksum);
  std::byte* const end = store_bytes(prefix.store(checked), head);
  store_bytes(begin, bytes_of(static_cast<RecordChecksum>(checksum({checked, end}, offset))));

  const auto put = [&](Bytes bytes) {
    storage.write(offset, bytes);
    offset += bytes.size();
  };
  put({begin, end});
  if (prefix.payload_size == 0) return offset;
  RunningChecksum sum(0);
  for (uint64_t left = prefix.payload_size; left > 0;) {
    for (Bytes piece = next_piece(payload, left); !piece.empty();) {
      const Bytes step = piece.first(std::min(piece.size(), kPayloadStep));
      put(step);  // First, since it fails cleanly on memory that cannot be read.
      sum.add(step);
      piece = piece.subspan(step.size());
      left -= step.size();
    }
  }
  put(bytes_of(static_cast<RecordChecksum>(sum.value())));
  return offset;
}

// The head of a repeat at `offset`, which aligns its counters: a reader sees half of a store that crosses a cache line.
Bytes repeat_padding(uint64_t offset, uint32_t thread) {
  static constexpr std::array<std::byte, sizeof(uint64_t)> kZeros{};
  std::array<std::byte, kMaxPrefixSize> prefix{};
  const std::byte* const end = RecordPrefix{RecordKind::kRepeat, thread}.store(prefix.data());
  const uint64_t unpadded = offset + sizeof(RecordChecksum) + static_cast<uint64_t>(end - prefix.data());
  return std::span(kZeros).first(-unpadded % kZeros.size());
}

// Each word is stored by one instruction. The count goes last, as it is what a replay goes by.
void store_repeat(std::byte* counters, uint64_t offset, const Repeat& repeat) {
  const std::array<uint64_t, 3> values = {repeat.last_call, repeat.last_ns / 1000,
                                          repeat.count | uint64_t{repeat.period} << kRepeatPeriodShift};
  for (const uint64_t value : values) {
    counters = store_bytes(counters, bytes_of(checked_word(value, offset)));
    offset += sizeof value;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
}

void fill_slot(CallSlot& slot, uint32_t thread, const CallStamp& stamp, Bytes head, uint64_t entered_record) {
  publish(slot.number, 0);
  slot.start_ns = stamp.start_ns;
  slot.site_offset = stamp.site.offset;
  slot.site_module = stamp.site.module;
  slot.entered_record = entered_record;
  slot.thread = thread;
  slot.head_size = static_cast<uint32_t>(head.size());
  store_bytes(slot.head.data(), head);
  publish(slot.number, stamp.number);
}

}  // namespace

JournalWriter::JournalWriter(uint64_t start_unix_ns) : storage_(std::make_unique<JournalStorage>()) {
  JournalHeader& header = storage_->header();
  header.magic = kJournalMagic;
  header.version = kJournalVersion;
  header.end = kFirstRecordOffset;
  header.start_unix_ns = start_unix_ns;
}

JournalWriter::~JournalWriter() = default;

void JournalWriter::create_file(const std::string& path, uint64_t size_limit, bool avoids_syscalls) {
  storage_->create_file(path, size_limit, avoids_syscalls);
}

// Returns the record's offset, or 0 if it was not written. A repeat's counters are the thread's.
template <typename Pieces>
uint64_t JournalWriter::append_record(RecordKind kind, JournalThread* thread, const CallStamp* stamp, Bytes head,
                                      Pieces& payload) {
  if (incomplete()) return 0;
  JournalHeader& header = storage_->header();
  const uint64_t offset = header.end;
  const RecordPrefix prefix{
      kind, thread != nullptr ? thread->ordinal_ : 0, head.size(), payload.size(), stamp, header.last_linked};
  const uint64_t most = 2 * sizeof(RecordChecksum) + kMaxPrefixSize + head.size() + prefix.payload_size;
  uint64_t end = 0;
  try {
    if (head.size() > kMaxHeadSize) throw Error("the description of one call took more than 256 MiB");
    storage_->check_limit(offset + most);
    end = most <= JournalStorage::kMaxMappedWrite
              ? write_small_record(storage_->room(offset, most), offset, prefix, head, payload)
              : write_large_record(*storage_, offset, prefix, head, payload);
  } catch (const std::exception& error) {
    mark_incomplete(error.what());
    return 0;
  }
  if (kind == RecordKind::kRepeat) {  // Its prefix is short, so `most` has left room for these.
    thread->repeat_offset_ = end;
    store_repeat(storage_->mapped(end, kRepeatCountersSize), end, thread->repeat_);
    end += kRepeatCountersSize;
  }
  // A kill between these two stores looks like one just before the call, which no reader can tell from the truth.
  if (kind == RecordKind::kCall) clear_unfinished(*thread);
  publish(header.end, end);
  return offset;
}

CallSlot* JournalWriter::claim_slot(JournalThread& thread) {
  if (thread.slot_ < 0) {
    auto* const free = std::find(slot_taken_.begin(), slot_taken_.end(), false);
    if (free == slot_taken_.end() || incomplete()) return nullptr;
    const auto index = static_cast<uint32_t>(free - slot_taken_.begin());
    try {
      if (index == storage_->header().slots_used) storage_->add_slot();
    } catch (const Error& error) {
      mark_incomplete(error.what());
      return nullptr;
    }
    *free = true;
    thread.slot_ = static_cast<int>(index);
  }
  return &storage_->slot(static_cast<size_t>(thread.slot_));
}

bool JournalWriter::try_note_unfinished(JournalThread& thread, const CallStamp& stamp, Bytes head) {
  if (thread.slot_ < 0 || head.size() > sizeof(CallSlot::head)) return false;
  fill_slot(storage_->slot(static_cast<size_t>(thread.slot_)), thread.ordinal_, stamp, head, 0);
  return true;
}

void JournalWriter::note_unfinished(JournalThread& thread, const CallStamp& stamp, Bytes head) {
  if (claim_slot(thread) == nullptr || try_note_unfinished(thread, stamp, head)) return;
  SpanPieces none;
  thread.forget_recent();
  restore_unfinished(thread, stamp, append_record(RecordKind::kEntered, &thread, &stamp, head, none));
}

uint64_t JournalWriter::suspend_unfinished(JournalThread& thread, const CallStamp& stamp) {
  const CallSlot* slot = claim_slot(thread);
  const bool noted = slot != nullptr && slot->number == stamp.number;
  if (noted && slot->entered_record != 0) return slot->entered_record;
  SpanPieces none;
  thread.forget_recent();
  return append_record(RecordKind::kEntered, &thread, &stamp,
                       noted ? Bytes(slot->head.data(), slot->head_size) : Bytes(), none);
}

void JournalWriter::restore_unfinished(JournalThread& thread, const CallStamp& stamp, uint64_t entered_record) {
  CallSlot* slot = claim_slot(thread);
  if (slot != nullptr && entered_record != 0) fill_slot(*slot, thread.ordinal_, stamp, {}, entered_record);
}

void JournalWriter::clear_unfinished(JournalThread& thread) {
  if (thread.slot_ >= 0) publish(storage_->slot(static_cast<size_t>(thread.slot_)).number, 0);
}

void JournalWriter::release(JournalThread& thread) {
  if (thread.slot_ < 0) return;
  clear_unfinished(thread);
  slot_taken_[static_cast<size_t>(thread.slot_)] = false;
  thread.slot_ = -1;
}

void JournalWriter::count_finished(uint64_t number, uint64_t end_ns) {
  JournalHeader& header = storage_->header();
  header.last_call = std::max(header.last_call, number);
  header.last_ns = std::max(header.last_ns, end_ns);
  ++header.finished_calls;
}

void JournalWriter::append_call(JournalThread& thread, const CallStamp& stamp, Bytes head,
                                std::span<const Bytes> payload) {
  SpanPieces pieces(payload);
  thread.forget_recent();
  if (append_record(RecordKind::kCall, &thread, &stamp, head, pieces) != 0) count_finished(stamp.number, stamp.end_ns);
}

void JournalWriter::append_call(JournalThread& thread, const CallStamp& stamp, Bytes head, PayloadSource& payload) {
  thread.forget_recent();
  if (append_record(RecordKind::kCall, &thread, &stamp, head, payload) != 0) count_finished(stamp.number, stamp.end_ns);
}

void JournalWriter::append_input(JournalThread& thread, Bytes head, std::span<const Bytes> payload) {
  SpanPieces pieces(payload);
  thread.forget_recent();
  append_record(RecordKind::kInput, &thread, nullptr, head, pieces);
}

void JournalWriter::append_poll(JournalThread& thread, const CallStamp& stamp, Bytes head, Clock now_ns) {
  if (incomplete()) return;
  const uint64_t site = stamp.site.offset ^ uint64_t { stamp.site.module } << 48;
  if (fold(thread, checksum(head, ~site), stamp.number, now_ns)) {
    if (!incomplete()) count_finished(stamp.number, thread.repeat_.last_ns);
    return;
  }
  CallStamp timed = stamp;
  timed.end_ns = now_ns();
  if (timed.start_ns == 0) timed.start_ns = timed.end_ns;
  SpanPieces none;
  if (append_record(RecordKind::kCall, &thread, &timed, head, none) != 0) count_finished(stamp.number, timed.end_ns);
}

void JournalWriter::append_polled_input(JournalThread& thread, Bytes head, Clock now_ns) {
  SpanPieces none;
  if (!incomplete() && !fold(thread, checksum(head, 0), 0, now_ns)) {
    append_record(RecordKind::kInput, &thread, nullptr, head, none);
  }
}

// Remembers an event, and counts it in a repeat if it equals a recent one. `call` is 0 for an input.
//
// A run keeps every period that has fitted all its events, and stores the shortest. It ends only when none is left,
// so a loop is caught whatever its shape: "A A B" starts as period 1, and settles at period 3.
bool JournalWriter::fold(JournalThread& thread, uint64_t hash, uint64_t call, Clock now_ns) {
  Repeat& repeat = thread.repeat_;
  uint64_t periods = repeat.count < kMaxRepeatCount ? thread.periods_that_fit(hash, thread.periods_) : 0;
  std::byte* counters = periods != 0 ? storage_->mapped(thread.repeat_offset_, kRepeatCountersSize) : nullptr;
  if (counters == nullptr) {
    const uint64_t known = thread.recent_count_;
    periods = thread.periods_that_fit(hash, known < kMaxRepeatPeriod ? (uint64_t{1} << known) - 1 : UINT64_MAX);
    repeat = {};
  }
  thread.recent_[thread.recent_count_++ % kMaxRepeatPeriod] = hash;
  thread.periods_ = periods;
  if (periods == 0) return false;

  repeat.period = static_cast<uint32_t>(std::countr_zero(periods)) + 1;
  if (repeat.count < kRepeatsPerClockReading || repeat.count % kRepeatsPerClockReading == 0) repeat.last_ns = now_ns();
  ++repeat.count;
  if (call != 0) {
    repeat.last_call = call;
    clear_unfinished(thread);
  }
  if (counters != nullptr) {
    store_repeat(counters, thread.repeat_offset_, repeat);
  } else {
    SpanPieces none;
    append_record(RecordKind::kRepeat, &thread, nullptr, repeat_padding(storage_->header().end, thread.ordinal_), none);
  }
  return true;
}

void JournalWriter::append_linked(RecordKind kind, std::string_view head) {
  SpanPieces none;
  const uint64_t offset = append_record(kind, nullptr, nullptr, text_bytes(head), none);
  if (offset != 0) publish(storage_->header().last_linked, offset);
}

void JournalWriter::append(const ProcessImage& process) { append_linked(RecordKind::kProcess, encode(process)); }
void JournalWriter::append(const StoredFile& file) { append_linked(RecordKind::kStoredFile, encode(file)); }
void JournalWriter::append_note(std::string_view text) { append_linked(RecordKind::kNote, text); }

uint32_t JournalWriter::append(const Module& module) {
  if (modules_ == kMaxModules) return 0;
  append_linked(RecordKind::kModule, encode(module));
  return ++modules_;
}

void JournalWriter::note_exit(int code) { storage_->header().exit_code = (code & 0xff) + 1; }
void JournalWriter::note_fatal_signal(int signal) { storage_->header().fatal_signal = signal; }

bool JournalWriter::charge(uint64_t bytes) { return storage_->charge(bytes); }

void JournalWriter::mark_incomplete(std::string_view reason) {
  if (incomplete()) return;
  JournalHeader& header = storage_->header();
  reason.copy(header.incomplete_reason.data(), header.incomplete_reason.size() - 1);
  publish(header.incomplete_from, header.finished_calls + 1);
}

bool JournalWriter::incomplete() const { return storage_->header().incomplete_from != 0; }

std::string_view JournalWriter::incomplete_reason() const { return storage_->header().incomplete_reason.data(); }

}  // namespace mpirr::format
