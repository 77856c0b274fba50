#include "format/call_reader.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "format/call_codec.h"
#include "format/journal_checksum.h"

namespace mpirr::format {
namespace {

// A loop is gathered in memory. One with more to it is given in several parts.
constexpr size_t kMostLoopBytes = 1 << 20;
// A call that comes later than this after all of a loop's others is no longer part of it.
constexpr uint64_t kLongestPauseNs = 1'000'000;

std::string_view lasting_copy(std::string_view text) {
  static std::mutex mutex;
  static std::set<std::string, std::less<>> texts;
  const std::lock_guard lock(mutex);
  const auto found = texts.find(text);
  return found != texts.end() ? *found : *texts.emplace(text).first;
}

// Returns the bytes that it has decoded, which leave out the results.
Bytes decode_call(const JournalReader& journal, uint64_t offset, std::string_view head, CallRecord& call) try {
  FieldDecoder fields(text_bytes(head));
  decode(fields, static_cast<CallHead&>(call));
  call.function = lasting_copy(call.function);
  if (call.finished || fields.left() > 0) decode(fields, static_cast<CallOutcome&>(call));
  call.unsupported = call.unsupported.empty() ? "" : lasting_copy(call.unsupported);
  const Bytes decoded = text_bytes(head).first(head.size() - fields.left());
  call.details = call.has_details && fields.left() > 0 ? decode_details(fields) : CallDetails();
  call.choice.clear();
  if (const uint64_t distance = call.details.choice_distance; distance != 0) {
    fields.bytes(fields.left() - distance);
    call.choice = fields.text();
  }
  return decoded;
} catch (const Error& error) {
  journal.fail(offset, error.what());
}

uint64_t members_digest(const Members& members) { return checksum(std::as_bytes(std::span(members.runs())), 0); }

}  // namespace

CallReader::CallReader(const JournalReader& journal, Extent extent)
    : journal_(&journal), records_(journal), extent_(extent) {
  if (extent != Extent::kUnbroken) last_ = journal.last_calls();
  if (last_ && extent != Extent::kWithSummary) last_->summary.clear();
}

const CallRecord* CallReader::next() {
  if (is_past_gap_ && next_summary_ < last_->summary.size()) {
    call_.is_summary = true;
    load(last_->summary[next_summary_++]);
    return &call_;
  }
  call_.is_summary = false;
  if (queue_.empty() && !at_end_) {
    const JournalRecord* record = next_record();
    if (record != nullptr && record->repeat.count == 0) {
      load(*record);
      return &call_;
    }
    if (record != nullptr) queue_loop(*record);
    if (at_end_ && is_past_gap_ == last_.has_value()) {
      std::ranges::move(read_unfinished_calls(*journal_, extent_), std::back_inserter(queue_));
    }
  }
  if (queue_.empty() && last_ && !std::exchange(is_past_gap_, true)) {
    at_end_ = false;
    return next();
  }
  if (queue_.empty()) return nullptr;
  call_ = std::move(queue_.front());
  queue_.pop_front();
  return &call_;
}

const Communicator* CallReader::communicator(CommunicatorId id) const {
  const auto found = communicators_.find(id);
  return found == communicators_.end() ? nullptr : &found->second;
}

const JournalRecord* CallReader::next_record() {
  if (is_past_gap_) {
    at_end_ = next_last_ == last_->calls.size();
    return at_end_ ? nullptr : &last_->calls[next_last_++];
  }
  const JournalRecord* record = records_.next();
  while (record != nullptr && record->kind != RecordKind::kCall) record = records_.next();
  at_end_ = record == nullptr;
  return record;
}

Bytes CallReader::load(const JournalRecord& record) {
  static_cast<CallStamp&>(call_) = record.stamp;
  call_.end_ns = std::max(call_.end_ns, record.repeat.last_ns);
  call_.thread = record.thread;
  call_.offset = record.offset;
  call_.payload = record.payload;
  call_.finished = true;
  call_.folded = record.repeat.count > 0;
  call_.repeats = std::max<uint64_t>(record.repeat.count, 1);
  const Bytes decoded = decode_call(*journal_, record.offset, record.head, call_);
  for (Communicator& made : call_.new_communicators) {
    identify(made, call_.repeats);
    if (call_.is_summary && call_.folded) continue;
    if (!communicators_.emplace(made.id, made).second) journal_->fail(record.offset, "a communicator is made twice");
  }
  return decoded;
}

// A loop has new records whenever its clock has moved or a segment has begun. They are added to the first of their
// kind. The call after the loop is queued too.
void CallReader::queue_loop(const JournalRecord& first) {
  std::map<std::tuple<uint32_t, uint32_t, uint64_t, uint64_t>, size_t> places;
  std::map<uint32_t, uint64_t> starts;  // By thread.
  uint64_t last_call = 0;
  uint64_t last_ns = 0;
  size_t bytes = 0;
  for (const JournalRecord* record = &first; record != nullptr; record = next_record()) {
    const Bytes decoded = load(*record);
    const std::tuple key(call_.thread, call_.site.module, call_.site.offset, checksum(decoded, 0));
    const bool is_idle = call_.failed_poll || call_.kind == CallKind::kLocal;
    const bool is_inside = call_.folded || call_.number < last_call;
    if (!is_inside && call_.start_ns > last_ns + kLongestPauseNs) return queue_.push_back(call_);
    last_call = std::max(last_call, record->repeat.last_call);
    last_ns = std::max(last_ns, call_.end_ns);
    const auto [place, is_new] = places.try_emplace(key, queue_.size());
    if (is_new) queue_.push_back(call_);
    CallRecord& member = queue_[place->second];
    if (!is_new) {
      member.repeats += call_.repeats;
      member.end_ns = call_.end_ns;
      member.folded = true;
    }
    if (member.folded) member.start_ns = starts.try_emplace(member.thread, member.start_ns).first->second;
    if (is_new && (!is_idle || !is_inside || (bytes += decoded.size()) > kMostLoopBytes)) return;
  }
}

// MPI makes all members of a communicator create its children in one order. So the n-th child with given members is
// the same in each of them. The two sides of a new intercommunicator have different parents, and go by members alone.
void CallReader::identify(Communicator& made, uint64_t count) {
  const Communicator* parent = communicator(made.parent);
  const bool shares_parent = parent != nullptr && (made.remote.empty() || !parent->remote.empty());
  const uint64_t local = members_digest(made.local);
  const uint64_t remote = members_digest(made.remote);
  const std::array<uint64_t, 4> lineage = {shares_parent ? parent->identity : 0, std::min(local, remote),
                                           std::max(local, remote), made.id <= kSelf ? made.id : 0};
  const uint64_t key = checksum(bytes_of(lineage), 0);
  made.identity = checksum(bytes_of(key), (lineages_[key] += count) - 1);
  // It is then not known which one this is, and it must pass for no other rank's.
  if (is_past_gap_ && last_->lacks_counts) made.identity += journal_->header().start_unix_ns | 1;
}

std::vector<CallRecord> read_unfinished_calls(const JournalReader& journal, Extent extent) {
  std::vector<CallRecord> calls;
  for (const UnfinishedCall& unfinished : journal.unfinished_calls(extent)) {
    if (unfinished.head.empty()) continue;
    CallRecord& call = calls.emplace_back();
    static_cast<CallStamp&>(call) = unfinished.stamp;
    call.thread = unfinished.thread;
    call.offset = unfinished_record(unfinished.thread);
    call.finished = false;
    decode_call(journal, sizeof(JournalHeader), unfinished.head, call);
  }
  return calls;
}

}  // namespace mpirr::format
