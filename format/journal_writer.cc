#include "format/journal_writer.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "format/layout.h"

namespace mpirr::format {
namespace {

// Reading the clock is most of the cost of a repeated poll, and under rr it makes the trace grow.
constexpr uint32_t kRepetitionsPerClockReading = 64;

// Large payloads are hashed and written in steps of this size, so that the second pass finds them in the cache.
constexpr size_t kPayloadStep = 1 << 20;

// No record takes more than this besides its head and payload.
constexpr uint64_t kRecordOverhead = 512;

// Has the shape of a PayloadSource, without its virtual calls.
struct OnePiece {
  [[nodiscard]] uint64_t size() const { return bytes.size(); }
  [[nodiscard]] Bytes next() const { return bytes; }

  Bytes bytes;
};

template <typename Pieces>
Bytes next_piece(Pieces& pieces, uint64_t left) {
  const Bytes piece = pieces.next();
  if (piece.empty() || piece.size() > left) throw Error("a message was not of the size that MPI gave for it");
  return piece;
}

// Returns its checksum.
template <typename Pieces>
[[gnu::noinline]] uint64_t write_large_payload(JournalStorage& file, uint64_t offset, Pieces& pieces) {
  RunningChecksum sum(0);
  for (const uint64_t end = offset + pieces.size(); offset < end;) {
    for (Bytes piece = next_piece(pieces, end - offset); !piece.empty();) {
      const Bytes step = piece.first(std::min(piece.size(), kPayloadStep));
      file.write(offset, step);  // First, since it fails cleanly on memory that cannot be read.
      sum.add(step);
      piece = piece.subspan(step.size());
      offset += step.size();
    }
  }
  return sum.value();
}

// An input has no site. Its first bytes say what kind it is, which will do to find one that is much like it.
CallStamp stamp_of_input(Bytes head) {
  return {
      .site = {0, head.size() < 2 ? 0 : std::to_integer<uint64_t>(head[0]) << 8 | std::to_integer<uint64_t>(head[1])}};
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

JournalWriter::JournalWriter(uint64_t start_unix_ns)
    : header_(*new (events_.front()) JournalHeader{
          .version = kJournalVersion, .end = kFirstRecordOffset, .start_unix_ns = start_unix_ns}) {}

void JournalWriter::create_file(const std::string& path, uint64_t size_limit, bool under_rr) {
  const std::string data_path = data_path_for(path);
  data_.create_file({data_path, 0, header_.data_end, size_limit, under_rr});
  try {
    const uint64_t front_used = sizeof header_ + header_.slots_used * sizeof(CallSlot);
    events_.create_file({path, front_used, segments_.end(), 0, under_rr});
  } catch (const Error&) {
    unlink(data_path.c_str());
    throw;
  }
  header_.magic = kJournalMagic;  // Last, since it tells readers that the journal has begun.
  limit_ = size_limit;
  limit_reason_ = fmt::format("it reached the size limit of {} bytes (--max-size)", size_limit);
  attempt(0, [&] { segments_.map_again(); });
}

// Runs `write` unless the journal has ended, and ends it if that fails. `size` is about what it will add.
template <typename Write>
void JournalWriter::attempt(uint64_t size, Write write) {
  if (incomplete()) return;
  try {
    if (header_.end + header_.data_end + size + kRecordOverhead <= limit_) return write();
    mark_incomplete(limit_reason_);
  } catch (const std::exception& error) {
    mark_incomplete(error.what());
  }
}

template <typename Pieces>
Payload JournalWriter::store_payload(Pieces& pieces) {
  const uint64_t offset = header_.data_end;
  const uint64_t size = pieces.size();
  if (size == 0) return {};
  if (size > JournalStorage::kMaxMappedWrite) {
    return {offset, size, static_cast<uint32_t>(write_large_payload(data_, offset, pieces))};
  }
  std::byte* const begin = data_.room(offset, size);
  for (std::byte* out = begin; out != begin + size;) out = store_bytes(out, next_piece(pieces, begin + size - out));
  return {offset, size, static_cast<uint32_t>(checksum({begin, size}, 0))};
}

uint64_t JournalWriter::append_record(JournalThread& thread, Event event) {
  event.repeated_calls_before = std::exchange(thread.repeated_calls_, 0);
  const uint64_t offset = segments_.write(event);
  header_.data_end += event.payload.size;
  // A kill between these two looks like one just before the call, which no reader can tell from the truth.
  if (event.kind == RecordKind::kCall) clear_unfinished(thread);
  segments_.commit();
  if (event.kind == RecordKind::kCall) count_finished(event.stamp.number, event.stamp.end_ns);
  return offset;
}

// Returns the record's offset, or 0 if it was not written.
template <typename Pieces>
uint64_t JournalWriter::append_once(RecordKind kind, JournalThread& thread, const CallStamp& stamp, Bytes head,
                                    Pieces& pieces) {
  uint64_t offset = 0;
  attempt(head.size() + pieces.size(), [&] {
    offset = append_record(thread, {kind, thread.ordinal_, stamp, head, store_payload(pieces)});
  });
  thread.stretch_ = {offset};
  return offset;
}

CallSlot* JournalWriter::claim_slot(JournalThread& thread) {
  if (thread.slot_ != nullptr) return thread.slot_;
  const size_t index = std::ranges::find(slot_taken_, false) - slot_taken_.begin();
  if (index == kSlotCount) return nullptr;
  attempt(0, [&] {
    if (index == header_.slots_used) {
      events_.fill_hole(sizeof header_ + index * sizeof(CallSlot), sizeof(CallSlot));
      ++header_.slots_used;
    }
    slot_taken_[index] = true;
    thread.slot_ = slots() + index;
  });
  return thread.slot_;
}

bool JournalWriter::try_note_unfinished(JournalThread& thread, const CallStamp& stamp, Bytes head) {
  if (thread.slot_ == nullptr || head.size() > sizeof(CallSlot::head)) return false;
  fill_slot(*thread.slot_, thread.ordinal_, stamp, head, 0);
  return true;
}

void JournalWriter::note_unfinished(JournalThread& thread, const CallStamp& stamp, Bytes head) {
  if (claim_slot(thread) == nullptr || try_note_unfinished(thread, stamp, head)) return;
  OnePiece none;
  restore_unfinished(thread, stamp, append_once(RecordKind::kEntered, thread, stamp, head, none));
}

uint64_t JournalWriter::suspend_unfinished(JournalThread& thread, const CallStamp& stamp) {
  const CallSlot* slot = claim_slot(thread);
  const bool noted = slot != nullptr && slot->number == stamp.number;
  if (noted && slot->entered_record != 0) return slot->entered_record;
  OnePiece none;
  return append_once(RecordKind::kEntered, thread, stamp, noted ? Bytes(slot->head.data(), slot->head_size) : Bytes(),
                     none);
}

void JournalWriter::restore_unfinished(JournalThread& thread, const CallStamp& stamp, uint64_t entered_record) {
  CallSlot* slot = claim_slot(thread);
  if (slot != nullptr && entered_record != 0) fill_slot(*slot, thread.ordinal_, stamp, {}, entered_record);
}

void JournalWriter::clear_unfinished(JournalThread& thread) {
  if (thread.slot_ != nullptr) publish(thread.slot_->number, 0);
}

void JournalWriter::release(JournalThread& thread) {
  if (thread.slot_ == nullptr) return;
  clear_unfinished(thread);
  slot_taken_[std::exchange(thread.slot_, nullptr) - slots()] = false;
}

void JournalWriter::count_finished(uint64_t number, uint64_t end_ns) {
  header_.last_call = std::max(header_.last_call, number);
  header_.last_ns = std::max(header_.last_ns, end_ns);
  ++header_.finished_calls;
}

[[gnu::flatten]] void JournalWriter::append_call(JournalThread& thread, const CallStamp& stamp, Bytes head,
                                                 Bytes payload) {
  OnePiece pieces{keeps_data() ? payload : Bytes()};
  append_once(RecordKind::kCall, thread, stamp, head, pieces);
}

void JournalWriter::append_call(JournalThread& thread, const CallStamp& stamp, Bytes head, PayloadSource& payload) {
  if (!keeps_data()) return append_call(thread, stamp, head);
  append_once(RecordKind::kCall, thread, stamp, head, payload);
}

void JournalWriter::append_input(JournalThread& thread, Bytes head, Bytes payload) {
  OnePiece pieces{payload};
  append_once(RecordKind::kInput, thread, stamp_of_input(head), head, pieces);
}

void JournalWriter::append_poll(JournalThread& thread, const CallStamp& stamp, Bytes head, size_t request_size,
                                Clock now_ns) {
  append_repeatable(RecordKind::kCall, thread, stamp, head, request_size, now_ns);
}

void JournalWriter::append_polled_input(JournalThread& thread, Bytes head, size_t request_size) {
  append_repeatable(RecordKind::kInput, thread, stamp_of_input(head), head, request_size, nullptr);
}

// The first time gets a plain record, the second one with counters, and the later ones only count.
void JournalWriter::append_repeatable(RecordKind kind, JournalThread& thread, CallStamp stamp, Bytes head,
                                      size_t request_size, Clock now_ns) {
  const bool is_call = kind == RecordKind::kCall;
  attempt(head.size(), [&] {
    Event event{kind, thread.ordinal_, stamp, head};
    Tally* const tally = find_tally(thread, event, request_size);
    const bool only_counts = tally != nullptr && tally->count++ > 0;
    const uint32_t repetitions = only_counts && is_call ? thread.stretch_.repetitions++ : 0;
    if (is_call && (repetitions < kRepetitionsPerClockReading || repetitions % kRepetitionsPerClockReading == 0)) {
      thread.polled_ns_ = now_ns();
    }
    stamp.start_ns = stamp.end_ns = thread.polled_ns_;
    const Repeat repeat{tally != nullptr ? tally->count : 0, is_call ? stamp.number : header_.last_call, stamp.end_ns};
    if (!only_counts) {
      event.repeat = tally != nullptr ? &repeat : nullptr;
      append_record(thread, event);
      if (tally == nullptr) return;
      tally->counters = segments_.last_counters();
      return segments_.expect_loop(++thread.stretch_.repeats);
    }
    if (is_call) clear_unfinished(thread);
    segments_.update(tally->counters, repeat);
    if (!is_call) return;
    count_finished(stamp.number, stamp.end_ns);
    ++thread.repeated_calls_;
  });
}

// Null if the event is news. A replay finds an answer by its request alone, so when that gets a new one at any site,
// the old one is over at all of them.
JournalWriter::Tally* JournalWriter::find_tally(const JournalThread& thread, const Event& event, size_t request_size) {
  if (std::exchange(tallied_segment_, segments_.segment_offset()) != segments_.segment_offset()) {
    answers_.clear();
    tallies_.clear();
  }
  const uint64_t request = checksum(event.head.first(request_size), 0) +
                           (thread.ordinal_ * 4UL + static_cast<uint64_t>(event.kind)) * kGoldenRatio;
  const uint64_t answer = checksum(event.head.subspan(request_size), 0) + thread.stretch_.begun_at;
  const auto [latest, was_asked] = answers_.find(request);
  if (!was_asked || latest.hash != answer) latest = {answer, ++generations_};

  const CallSite site = event.stamp.site;
  const auto [tally, was_asked_here] =
      tallies_.find((request ^ site.offset ^ uint64_t{site.module} << 48) * kGoldenRatio);
  if (was_asked_here && tally.generation == latest.generation) return &tally;
  tally = {latest.generation};
  return nullptr;
}

void JournalWriter::append_linked(RecordKind kind, std::string_view head) {
  attempt(head.size(), [&] {
    const uint64_t offset = segments_.write_linked(kind, head);
    segments_.commit();
    publish(header_.last_linked, offset);
  });
}

void JournalWriter::append(const ProcessImage& process) { append_linked(RecordKind::kProcess, encode(process)); }
void JournalWriter::append(const StoredFile& file) { append_linked(RecordKind::kStoredFile, encode(file)); }
void JournalWriter::append_note(std::string_view text) { append_linked(RecordKind::kNote, text); }

uint32_t JournalWriter::append(const Module& module) {
  if (modules_ == kMaxModules) return 0;
  append_linked(RecordKind::kModule, encode(module));
  return ++modules_;
}

void JournalWriter::note_exit(int code) { header_.exit_code = (code & 0xff) + 1; }
void JournalWriter::note_fatal_signal(int signal) { header_.fatal_signal = signal; }

bool JournalWriter::charge(uint64_t bytes) {
  const uint64_t used = header_.end + header_.data_end;
  if (used > limit_ || bytes > limit_ - used || !data_.take_from_disk(bytes)) return false;
  limit_ -= bytes;
  return true;
}

[[gnu::noinline]] void JournalWriter::mark_incomplete(std::string_view reason) {
  if (incomplete()) return;
  reason.copy(header_.incomplete_reason.data(), header_.incomplete_reason.size() - 1);
  publish(header_.incomplete_from, header_.finished_calls + 1);
}

std::string_view JournalWriter::incomplete_reason() const { return header_.incomplete_reason.data(); }

}  // namespace mpirr::format
