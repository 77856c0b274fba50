#include "format/call_reader.h"

#include <algorithm>

#include "format/call_codec.h"
#include "format/journal_checksum.h"

namespace mpirr::format {
namespace {

void decode_call(const JournalReader& journal, uint64_t offset, Bytes head, CallRecord& call) {
  try {
    FieldDecoder fields(head);
    decode(fields, static_cast<CallHead&>(call));
    if (call.finished || fields.left() > 0) {
      decode(fields, static_cast<CallOutcome&>(call));
    } else {
      static_cast<CallOutcome&>(call) = {};
    }
  } catch (const Error& error) {
    journal.fail(offset, error.what());
  }
}

uint64_t members_digest(const Members& members) { return checksum(std::as_bytes(std::span(members.runs())), 0); }

}  // namespace

void CallReader::History::add(const Event& event) {
  if (ring.size() < kMaxRepeatPeriod) ring.emplace_back();
  ring[seen++ % kMaxRepeatPeriod] = event;
}

const CallRecord* CallReader::next() {
  while (queue_.empty()) {
    if (at_end_) return nullptr;
    const JournalRecord* record = records_.next();
    if (record == nullptr) {
      queue_unfinished();
    } else if (record->kind == RecordKind::kRepeat) {
      queue_repeat(*record, threads_[record->thread]);
    } else if (!is_linked(record->kind)) {
      const bool is_call = record->kind == RecordKind::kCall;
      History& history = threads_[record->thread];
      history.add({is_call, record->offset, record->head, record->stamp.site});
      if (!is_call) continue;
      history.last_ns = record->stamp.end_ns;
      return load({record->offset, record->head, record->stamp, record->thread});
    }
  }
  const Queued queued = queue_.back();
  queue_.pop_back();
  return load(queued);
}

const Communicator* CallReader::communicator(CommunicatorId id) const {
  const auto found = communicators_.find(id);
  return found == communicators_.end() ? nullptr : &found->second;
}

const CallRecord* CallReader::load(const Queued& source) {
  static_cast<CallStamp&>(call_) = source.stamp;
  call_.thread = source.thread;
  call_.finished = source.finished;
  call_.folded = source.further_times > 0;
  call_.repeats = call_.folded ? source.further_times : 1;
  decode_call(*journal_, source.offset, source.head, call_);
  for (Communicator& made : call_.new_communicators) {
    identify(made);
    if (!communicators_.emplace(made.id, made).second) journal_->fail(source.offset, "a communicator is made twice");
  }
  return &call_;
}

void CallReader::queue_repeat(const JournalRecord& record, History& history) {
  const Repeat& repeat = record.repeat;
  if (repeat.period == 0 || repeat.period > history.ring.size()) {
    journal_->fail(record.offset, "a repeat has nothing to repeat");
  }
  const uint64_t end_ns = std::max(history.last_ns, repeat.last_ns);
  uint64_t calls = 0;
  for (uint64_t i = 0; i < std::min<uint64_t>(repeat.period, repeat.count); ++i) {
    const Event event = history.before(repeat.period - i);
    if (!event.is_call) continue;
    const uint64_t times = (repeat.count - i + repeat.period - 1) / repeat.period;
    queue_.push_back({event.offset, event.head, {0, event.site, history.last_ns, end_ns}, record.thread, true, times});
    calls += times;
  }
  uint64_t number = repeat.last_call - std::min(repeat.last_call, calls);
  for (Queued& queued : queue_) queued.stamp.number = ++number;
  std::reverse(queue_.begin(), queue_.end());

  // Once the ring holds nothing but the loop, whole periods no longer change it.
  const uint64_t filling = std::min<uint64_t>(repeat.count, kMaxRepeatPeriod);
  for (uint64_t left = filling + (repeat.count - filling) % repeat.period; left > 0; --left) {
    history.add(history.before(repeat.period));
  }
  history.last_ns = end_ns;
}

void CallReader::queue_unfinished() {
  at_end_ = true;
  for (const UnfinishedCall& call : journal_->unfinished_calls()) {
    if (!call.head.empty()) queue_.push_back({sizeof(JournalHeader), call.head, call.stamp, call.thread, false});
  }
  std::reverse(queue_.begin(), queue_.end());
}

// MPI makes all members of a communicator create its children in one order. So the n-th child with given members is
// the same in each of them. The two sides of a new intercommunicator have different parents, and go by members alone.
void CallReader::identify(Communicator& made) {
  const Communicator* parent = communicator(made.parent);
  const bool shares_parent = parent != nullptr && (made.remote.empty() || !parent->remote.empty());
  const uint64_t local = members_digest(made.local);
  const uint64_t remote = members_digest(made.remote);
  const std::array<uint64_t, 4> lineage = {shares_parent ? parent->identity : 0, std::min(local, remote),
                                           std::max(local, remote), made.id <= kSelf ? made.id : 0};
  const uint64_t key = checksum(bytes_of(lineage), 0);
  made.identity = checksum(bytes_of(key), lineages_[key]++);
}

std::vector<CallRecord> read_unfinished_calls(const JournalReader& journal) {
  std::vector<CallRecord> calls;
  for (const UnfinishedCall& unfinished : journal.unfinished_calls()) {
    if (unfinished.head.empty()) continue;
    CallRecord& call = calls.emplace_back();
    static_cast<CallStamp&>(call) = unfinished.stamp;
    call.thread = unfinished.thread;
    call.finished = false;
    decode_call(journal, sizeof(JournalHeader), unfinished.head, call);
  }
  return calls;
}

}  // namespace mpirr::format
