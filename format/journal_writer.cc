#include "format/journal_writer.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "format/tail_writer.h"

namespace mpirr::format {
namespace {

// Reading the clock is most of the cost of a repeated poll, and under rr it makes the trace grow.
constexpr uint32_t kRepetitionsPerClockReading = 64;

// Large payloads are hashed and written in steps of this size, so that the second pass finds them in the cache.
constexpr size_t kPayloadStep = 1 << 20;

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
  file.check_limits(offset + pieces.size());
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

template <typename Pieces>
Payload write_payload(JournalStorage& file, uint64_t offset, Pieces& pieces) {
  const uint64_t size = pieces.size();
  if (size > JournalStorage::kMaxMappedWrite) {
    return {offset, size, static_cast<uint32_t>(write_large_payload(file, offset, pieces))};
  }
  std::byte* const begin = file.room(offset, size);
  for (std::byte* out = begin; out != begin + size;) out = store_bytes(out, next_piece(pieces, begin + size - out));
  return {offset, size, static_cast<uint32_t>(checksum({begin, size}, 0))};
}

bool reads_clock(uint32_t repetitions) {
  return repetitions < kRepetitionsPerClockReading || repetitions % kRepetitionsPerClockReading == 0;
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

JournalWriter::JournalWriter(uint64_t start_unix_ns) : files_(start_unix_ns) {}
JournalWriter::~JournalWriter() = default;

void JournalWriter::create_file(const std::string& path, uint64_t size_limit, bool under_rr) {
  files_.create(path, incomplete() ? header_.end : segments_.end(), size_limit, under_rr);
  attempt([&] { segments_.map_again(); });
}

// Runs `write` unless the records have ended, and ends them if that fails. Returns whether it is done.
template <typename Write>
bool JournalWriter::attempt(Write write) {
  if (incomplete()) return false;
  try {
    write();
    return true;
  } catch (const std::exception& error) {
    begin_tail(error.what());
    return false;
  }
}

[[gnu::noinline]] void JournalWriter::begin_tail(std::string_view reason) {
  std::unique_ptr<TailWriter> tail;
  try {
    const auto [offset, bytes] = files_.take_tail();
    tail = std::make_unique<TailWriter>(bytes, offset);
    header_.tail_offset = offset;
    header_.tail_size = bytes.size();
  } catch (const std::exception&) {
    return mark_incomplete(reason);
  }
  mark_incomplete(reason);
  tail_ = std::move(tail);
}

template <typename Write>
void JournalWriter::write_tail(Write write) try {
  if (tail_) write(*tail_);
} catch (const std::exception& error) {
  mark_incomplete(error.what());
}

// Returns what stands for the record's offset.
[[gnu::noinline]] uint64_t JournalWriter::append_to_tail(RecordKind kind, JournalThread& thread, const CallStamp& stamp,
                                                         Bytes head) {
  if (kind == RecordKind::kCall) clear_unfinished(thread);
  write_tail([&](TailWriter& tail) {
    kind == RecordKind::kCall ? tail.append_call(thread.ordinal_, stamp, head)
                              : tail.append_entered(thread.ordinal_, stamp, head);
  });
  thread.stretch_ = {stamp.number};
  return kEnteredInTail;
}

[[gnu::noinline]] void JournalWriter::append_poll_to_tail(JournalThread& thread, CallStamp stamp, Bytes head,
                                                          Clock now_ns) {
  if (reads_clock(thread.stretch_.repetitions++)) thread.polled_ns_ = now_ns();
  stamp.start_ns = stamp.end_ns = thread.polled_ns_;
  clear_unfinished(thread);
  write_tail([&](TailWriter& tail) { tail.append_poll(thread.ordinal_, stamp, head, thread.stretch_.begun_at); });
}

// A call can do without its payload.
template <typename Pieces>
Payload JournalWriter::store_payload(RecordKind kind, Pieces& pieces) {
  if (pieces.size() == 0) return {};
  if (kind == RecordKind::kInput) return write_payload(files_.inputs, header_.inputs_end, pieces);
  try {
    if (keeps_data()) return write_payload(files_.data, header_.data_end, pieces);
  } catch (const std::exception& error) {
    files_.drop_data(error.what());
  }
  return {};
}

uint64_t JournalWriter::append_record(JournalThread& thread, Event event) {
  event.repeated_calls_before = std::exchange(thread.repeated_calls_, 0);
  const uint64_t offset = segments_.write(event);
  if (event.kind == RecordKind::kInput) {
    header_.inputs_end += event.payload.size;
  } else if (keeps_data()) {  // The record may have taken the room of its own payload.
    header_.data_end += event.payload.size;
  }
  // A kill between these two looks like one just before the call, which no reader can tell from the truth.
  if (event.kind == RecordKind::kCall) clear_unfinished(thread);
  segments_.commit();
  if (event.kind == RecordKind::kCall) count_finished(event.stamp.number, event.stamp.end_ns);
  return offset;
}

// Returns the record's offset.
template <typename Pieces>
uint64_t JournalWriter::append_once(RecordKind kind, JournalThread& thread, const CallStamp& stamp, Bytes head,
                                    Pieces& pieces) {
  const bool is_recorded = attempt([&] {
    thread.stretch_ = {append_record(thread, {kind, thread.ordinal_, stamp, head, store_payload(kind, pieces)})};
  });
  return is_recorded || kind == RecordKind::kInput ? thread.stretch_.begun_at
                                                   : append_to_tail(kind, thread, stamp, head);
}

CallSlot* JournalWriter::claim_slot(JournalThread& thread) {
  if (thread.slot_ != nullptr) return thread.slot_;
  const size_t index = std::ranges::find(slot_taken_, false) - slot_taken_.begin();
  if (index == kSlotCount) return nullptr;
  try {
    if (index == header_.slots_used)
      files_.events.fill_hole(sizeof header_ + index * sizeof(CallSlot), sizeof(CallSlot));
  } catch (const Error&) {
    std::fill(slot_taken_.begin() + index, slot_taken_.end(), true);  // As if there were more threads than slots.
    return nullptr;
  }
  header_.slots_used = std::max<uint32_t>(header_.slots_used, index + 1);
  slot_taken_[index] = true;
  return thread.slot_ = slots() + index;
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
  OnePiece pieces{payload};
  append_once(RecordKind::kCall, thread, stamp, head, pieces);
}

void JournalWriter::append_call(JournalThread& thread, const CallStamp& stamp, Bytes head, PayloadSource& payload) {
  append_once(RecordKind::kCall, thread, stamp, head, payload);
}

void JournalWriter::append_input(JournalThread& thread, Bytes head, Bytes payload) {
  OnePiece pieces{payload};
  append_once(RecordKind::kInput, thread, stamp_of_input(head), head, pieces);
}

void JournalWriter::append_poll(JournalThread& thread, const CallStamp& stamp, Bytes head, size_t request_size,
                                Clock now_ns) {
  if (!append_repeatable(RecordKind::kCall, thread, stamp, head, request_size, now_ns)) {
    append_poll_to_tail(thread, stamp, head, now_ns);
  }
}

void JournalWriter::append_polled_input(JournalThread& thread, Bytes head, size_t request_size) {
  append_repeatable(RecordKind::kInput, thread, stamp_of_input(head), head, request_size, nullptr);
}

// The first time gets a plain record, the second one with counters, and the later ones only count.
bool JournalWriter::append_repeatable(RecordKind kind, JournalThread& thread, CallStamp stamp, Bytes head,
                                      size_t request_size, Clock now_ns) {
  const bool is_call = kind == RecordKind::kCall;
  return attempt([&] {
    Event event{kind, thread.ordinal_, stamp, head};
    Tally* const tally = find_tally(thread, event, request_size);
    const bool only_counts = tally != nullptr && tally->count++ > 0;
    const uint32_t repetitions = only_counts && is_call ? thread.stretch_.repetitions++ : 0;
    if (is_call && reads_clock(repetitions)) thread.polled_ns_ = now_ns();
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

bool JournalWriter::append_linked(RecordKind kind, std::string_view head) {
  return attempt([&] {
    const uint64_t offset = segments_.write_linked(kind, head);
    segments_.commit();
    publish(header_.last_linked, offset);
  });
}

void JournalWriter::append(const ProcessImage& process) { append_linked(RecordKind::kProcess, encode(process)); }
void JournalWriter::append(const StoredFile& file) { append_linked(RecordKind::kStoredFile, encode(file)); }
void JournalWriter::append_note(std::string_view text) { append_linked(RecordKind::kNote, text); }

uint32_t JournalWriter::append(const Module& module) {
  if (modules_ == kPathModule - 1) return 0;
  ++modules_;
  const std::string head = encode(module);
  if (!append_linked(RecordKind::kModule, head))
    write_tail([&](TailWriter& tail) { tail.append_module(modules_, head); });
  return modules_;
}

void JournalWriter::note_exit(int code) { header_.exit_code = (code & 0xff) + 1; }
void JournalWriter::note_fatal_signal(int signal) { header_.fatal_signal = signal; }

// A tail that is not kept up would show the rank where it no longer is.
[[gnu::noinline]] void JournalWriter::mark_incomplete(std::string_view reason) {
  files_.has_given_up = true;
  if (std::exchange(tail_, nullptr)) publish(header_.tail_size, 0);
  if (incomplete()) return;
  reason.copy(header_.incomplete_reason.data(), header_.incomplete_reason.size() - 1);
  publish(header_.incomplete_from, header_.finished_calls + 1);
}

JournalWriter::Stage JournalWriter::stage() const {
  if (incomplete()) return header_.tail_size != 0 ? Stage::kLastCalls : Stage::kNothing;
  return keeps_data() ? Stage::kAll : Stage::kOrder;
}

}  // namespace mpirr::format
