#include "format/gap_summary.h"

#include <algorithm>
#include <boost/range/adaptor/reversed.hpp>

#include "format/call_codec.h"
#include "format/tail.h"

namespace mpirr::format {
namespace {

constexpr size_t kShortestEntry = 16;
constexpr size_t kUsualEntry = 48;
// More is remembered than fits, since a burst of requests may be over by the next time.
constexpr size_t kMostRemembered = 32 << 10;
constexpr size_t kFewTags = 16;

constexpr std::string_view kAnyFunction = "-";

bool has_peers(const CallHead& call) {
  return call.kind >= CallKind::kSend && call.kind <= CallKind::kCollective && call.kind != CallKind::kMatchedReceive &&
         call.communicator != kNoCommunicator;
}

bool frees_communicator(const CallHead& call) {
  constexpr std::array<std::string_view, 4> kFunctions = {"MPI_Comm_free", "MPI_Comm_disconnect", "MPI_Win_free",
                                                          "MPI_File_close"};
  return call.kind == CallKind::kCollective && std::ranges::count(kFunctions, call.function) > 0;
}

bool is_transfer(const std::optional<CallHead>& head) { return head && head->kind != CallKind::kCollective; }

// Where its last `most` entries begin.
template <typename Map>
auto newest(Map& map, size_t most) {
  return std::prev(map.end(), static_cast<ptrdiff_t>(std::min(most, map.size())));
}

}  // namespace

// A summary's entries, in the order of their calls.
class GapSummary::Encoder {
 public:
  // Without counts, it has the newest `most` requests and communicators.
  Encoder(const GapSummary& summary, std::optional<size_t> most) : summary_(summary), has_counts_(!most) {
    const auto& requests = summary.requests_;
    const auto& communicators = summary.communicators_;
    for (auto made = newest(communicators, most.value_or(SIZE_MAX)); made != communicators.end(); ++made) {
      add_communicator(made->second);
    }
    for (auto open = newest(requests, most.value_or(SIZE_MAX)); open != requests.end(); ++open) {
      add_request(open->first, open->second);
    }
    if (has_counts_) add_counts();
    for (const auto& [thread, last] : summary.threads_) {
      add(kAfterAll + 1 + last.origin.order, last.origin, 0, {.kind = last.kind, .abort_code = last.abort_code},
          {.error = last.error});
    }
  }

  std::string take() {
    std::ranges::stable_sort(entries_, {}, &Entry::order);
    std::string all;
    for (const Entry& entry : entries_) all.append(as_text(bytes_.bytes().subspan(entry.begin, entry.size)));
    return all;
  }

 private:
  static constexpr uint64_t kAfterAll = uint64_t{1} << 62;

  struct Entry {
    uint64_t order;
    size_t begin;
    size_t size;
  };

  void add(uint64_t order, const Origin& origin, uint64_t count, CallHead head, const CallOutcome& outcome = {}) {
    head.function = origin.function.empty() ? kAnyFunction : origin.function;
    const size_t begin = bytes_.bytes().size();
    format::encode(bytes_.number(static_cast<uint8_t>(TailEntryKind::kSummary)),
                   {origin.thread, origin.stamp, count, CallEncoder().head(head).outcome(outcome).bytes()});
    entries_.push_back({order, begin, bytes_.bytes().size() - begin});
  }

  // These two add those before `position` that are not yet there, and take it that the next one follows.
  void add_siblings(uint64_t order, const Lineage& lineage, uint64_t position) {
    const uint64_t count = position - std::exchange(siblings_[lineage], position + 1);
    if (count == 0) return;
    add(order, {}, count, {.kind = CallKind::kOther}, {.new_communicators = {summary_.lineages_.at(lineage).sample}});
  }
  void add_collectives(uint64_t order, CommunicatorId on, uint64_t position) {
    const uint64_t count = position - std::exchange(collectives_[on], position + 1);
    if (count > 0) add(order, {}, count, {.kind = CallKind::kCollective, .communicator = on});
  }

  void add_communicator(const Made& made) {
    if (has_counts_) add_siblings(made.origin.order, made.lineage, made.position);
    add(made.origin.order, made.origin, 0, {.kind = CallKind::kOther}, {.new_communicators = {made.communicator}});
  }

  void add_request(RequestId id, const Request& request) {
    if (const std::optional<CallHead>& head = request.head) {
      const uint64_t order = request.made.order;
      if (has_counts_ && !is_transfer(head)) add_collectives(order, head->communicator, request.position);
      add(order, request.made, 0, *head, {.new_request = id});
    }
    if (request.start) add(request.start->order, *request.start, 0, {.kind = CallKind::kStart, .requests = {id}});
  }

  void add_counts() {
    for (const auto& [lineage, siblings] : summary_.lineages_) add_siblings(kAfterAll, lineage, siblings.count);
    for (const auto& [series, tally] : summary_.tallies_) add_tally(series, tally);
  }

  // It stands where the last of its calls did. So an open send seems to have no fewer after it than it had.
  void add_tally(const Series& series, const Tally& tally) {
    const auto on = static_cast<CommunicatorId>(series.owner);
    const uint64_t order = tally.last.order;
    const Envelope envelope{series.peer, series.tag, tally.last_bytes};
    CallHead head{.other_arguments = tally.tag_digests};
    if (series.kind == Series::kSends || series.kind == Series::kReceives) {
      head.communicator = on;
      head.send_mode = series.is_special ? SendMode::kPartitioned : SendMode::kStandard;
    }
    switch (series.kind) {
      case Series::kCollectives: return add_collectives(kAfterAll, on, tally.count);
      case Series::kSends:
        head.kind = CallKind::kSend;
        head.send = envelope;
        return add(order, tally.last, tally.count, head);
      case Series::kReceives:
        head.kind = CallKind::kReceive;
        head.receive = envelope;
        return add(order, {}, tally.count, head, {.matched = envelope});
      case Series::kStarts:
        return add(order, tally.last, tally.count, {.kind = CallKind::kStart, .requests = {series.owner}});
      case Series::kCompletions:
        head.kind = CallKind::kCompleteAll;
        Completion completion{.request = series.owner, .cancelled = series.is_special};
        if (series.peer != kProcNull) completion.matched = envelope;
        return add(order, {}, tally.count, head, {.completions = {completion}});
    }
  }

  const GapSummary& summary_;
  bool has_counts_;
  FieldEncoder bytes_;
  std::vector<Entry> entries_;
  std::map<Lineage, uint64_t> siblings_;
  std::map<CommunicatorId, uint64_t> collectives_;
};

bool GapSummary::add(const CallRecord& call) {
  const Origin origin = origin_of(call);
  const auto [thread, is_new] = threads_.try_emplace(call.thread);
  LastCall& last = thread->second;
  if (is_new) last.origin = {.thread = call.thread};
  if (call.kind == CallKind::kLocal) return true;
  // In MPICH 5.0, MPI_Abort returns.
  if (!call.failed_poll && !last.abort_code) last = {origin, call.kind, call.abort_code, call.error};

  note_communicators(call, origin);
  if (has_peers(call) && !call.failed_poll) begin(call, origin);
  for (const RequestId id : call.requests) {
    if (call.kind == CallKind::kStart && call.error == 0) start(id, origin);
    if (call.kind == CallKind::kRequestFree) free(id);
  }
  bool is_followed = true;
  for (const Completion& completion : call.completions) {
    const bool is_unknown = completion.request >= first_request_ && !requests_.contains(completion.request);
    if (completion.cancelled && is_unknown && has_forgotten_sends_) is_followed = false;
    if (!is_unknown) complete(completion, origin);
  }
  if (!is_followed) flags_ |= kLacksCounts;
  return is_followed;
}

GapSummary::Origin GapSummary::origin_of(const CallRecord& call) {
  if (call.new_request != 0) first_request_ = std::min(first_request_, call.new_request);
  const auto known = functions_.find(call.function);
  return {known != functions_.end() ? *known : *functions_.emplace(call.function).first, call.thread, call, ++calls_};
}

void GapSummary::begin(const CallRecord& call, const Origin& origin) {
  const bool is_collective = call.kind == CallKind::kCollective;
  // A transfer that was refused never began, but a receive that was too short still took its message.
  if (call.kind == CallKind::kProbe || (call.error != 0 && !call.matched && !is_collective)) return;
  const uint64_t position = is_collective ? count({Series::kCollectives, call.communicator}, origin) : 0;
  if (call.new_request != 0) {
    requests_[call.new_request] = {call, origin, position};
  } else if (!is_collective) {
    count_send(call, origin);
    if (call.matched) count_receive(call, *call.matched, origin);
  }
}

void GapSummary::start(RequestId id, const Origin& origin) {
  if (id >= first_request_ && !requests_.contains(id)) return;
  Request& request = requests_[id];
  count_start(id, request);
  request.start = origin;
}

void GapSummary::complete(const Completion& completion, const Origin& origin) {
  const auto found = requests_.find(completion.request);
  Request unknown;
  Request& request = found != requests_.end() ? found->second : unknown;
  const bool is_persistent = request.head && request.head->form == CallForm::kPersistent;
  if (request.head && is_transfer(request.head)) {
    if (!is_persistent) request.start = request.made;
    if (completion.cancelled) request.start.reset();
    count_start(completion.request, request);
    if (completion.matched && !completion.cancelled) count_receive(*request.head, *completion.matched, origin);
  } else if (!request.head || is_persistent) {
    count_start(completion.request, request);
    const Envelope matched = completion.matched.value_or(Envelope());
    count({Series::kCompletions, completion.request, completion.cancelled, matched.peer, matched.tag}, origin);
  }
  if (found != requests_.end() && (!is_persistent || request.is_freed)) requests_.erase(found);
}

// A freed receive stays open, since it still takes a message. A persistent collective stays as a context of its own.
void GapSummary::free(RequestId id) {
  const auto found = requests_.find(id);
  if (found == requests_.end()) return;
  Request& request = found->second;
  if (!request.head || !is_transfer(request.head)) return;
  const bool is_persistent = request.head->form == CallForm::kPersistent;
  request.is_freed = true;
  if (request.head->receive && (!is_persistent || request.start)) return;
  if (!is_persistent) request.start = request.made;
  count_start(id, request);
  requests_.erase(found);
}

// Its open start, if it has one, is no longer kept by itself.
void GapSummary::count_start(RequestId id, Request& request) {
  const std::optional<Origin> start = std::exchange(request.start, std::nullopt);
  if (!start) return;
  if (request.head && is_transfer(request.head)) return count_send(*request.head, *start);
  count({Series::kStarts, id}, *start);
}

void GapSummary::count_send(const CallHead& head, const Origin& origin) {
  if (!head.send) return;
  const bool is_partitioned = head.send_mode == SendMode::kPartitioned;
  count({Series::kSends, head.communicator, is_partitioned, head.send->peer, head.send->tag}, origin, head.send->bytes);
}

void GapSummary::count_receive(const CallHead& head, const Envelope& matched, const Origin& origin) {
  if (!head.receive) return;
  const bool is_partitioned = head.send_mode == SendMode::kPartitioned;
  count({Series::kReceives, head.communicator, is_partitioned, matched.peer, matched.tag}, origin);
}

// Returns how many there were before.
uint64_t GapSummary::count(const Series& series, const Origin& origin, uint64_t bytes) {
  Tally& tally = tallies_[series];
  if (origin.order >= tally.last.order) {
    tally.last = origin;
    tally.last_bytes = bytes;
  }
  return tally.count++;
}

void GapSummary::note_communicators(const CallRecord& call, const Origin& origin) {
  for (const Communicator& made : call.new_communicators) {
    const uint64_t remote = checksum(std::as_bytes(std::span(made.remote.runs())), 0);
    const Lineage lineage(made.parent, checksum(std::as_bytes(std::span(made.local.runs())), remote));
    communicators_[made.id] = {made, origin, lineage, lineages_[lineage].count++};
  }
  if (call.error != 0 || !frees_communicator(call)) return;
  if (const auto found = communicators_.find(call.communicator); found != communicators_.end()) {
    found->second.is_freed = true;
  }
}

GapSummary::Encoded GapSummary::encode(size_t room) {
  const size_t usual_entries = room / kUsualEntry;
  const std::array<std::function<void()>, 6> steps = {
      [] {},
      [&] { forget_freed_communicators(); },
      [&] { forget_threads(usual_entries / 8); },
      [&] { forget_tags(kFewTags); },
      [&] { forget_sends(usual_entries / 2); },
      [&] { forget_tags(1); },
  };
  size_t tried = SIZE_MAX;
  for (const auto& give_up_some : steps) {
    give_up_some();
    if ((flags_ & kLacksCounts) != 0 || size() > room / kShortestEntry || std::exchange(tried, size()) == size())
      continue;
    if (std::string entries = Encoder(*this, std::nullopt).take(); entries.size() <= room) return {entries, flags_};
  }
  const size_t most_remembered = std::min(room, kMostRemembered);
  if ((flags_ & kLacksCounts) != 0 || size() > most_remembered) forget_counts(usual_entries);
  for (size_t most = usual_entries; most > 0; most /= 2) {
    if (std::string entries = Encoder(*this, most).take(); entries.size() <= room)
      return {entries, flags_ | kLacksCounts};
  }
  return {"", flags_ | kLacksCounts};
}

size_t GapSummary::size() const {
  return requests_.size() + tallies_.size() + communicators_.size() + lineages_.size() + threads_.size();
}

// Children go first. An intercommunicator stays, since its siblings may have other parents.
void GapSummary::forget_freed_communicators() {
  std::set<CommunicatorId> needed;
  for (const auto& [id, request] : requests_) {
    if (request.head) needed.insert(request.head->communicator);
  }
  std::set<uint64_t> forgotten;
  for (const auto& [id, made] : boost::adaptors::reverse(communicators_)) {
    const Communicator& communicator = made.communicator;
    if (!made.is_freed || needed.contains(communicator.id) || !communicator.remote.empty()) {
      needed.insert(communicator.parent);
    } else {
      lineages_[made.lineage].sample = communicator;
      forgotten.insert(communicator.id);
      flags_ |= kForgetsCommunicators;
    }
  }
  if (forgotten.empty()) return;
  std::erase_if(communicators_, [&](const auto& made) { return forgotten.contains(made.first); });
  std::erase_if(lineages_, [&](const auto& lineage) { return forgotten.contains(lineage.first.first); });
  std::erase_if(tallies_, [&](const auto& tally) {
    return tally.first.kind <= Series::kCollectives && forgotten.contains(tally.first.owner);
  });
}

// One thread that never waits stands for them, as any of them might yet call MPI.
void GapSummary::forget_threads(size_t most) {
  if (threads_.size() <= most + 1) return;
  std::vector<uint64_t> orders;
  for (const auto& [thread, last] : threads_) orders.push_back(last.origin.order);
  std::ranges::sort(orders, std::greater());
  std::erase_if(threads_, [&](const auto& thread) { return thread.second.origin.order <= orders[most]; });
  threads_[kMaxThreadOrdinal].origin.thread = kMaxThreadOrdinal;
}

// Of each peer that has more than `most`.
void GapSummary::forget_tags(size_t most) {
  for (auto first = tallies_.begin(); first != tallies_.end();) {
    Series all = first->first;
    all.tag = INT32_MAX;
    const auto end = tallies_.upper_bound(all);
    if (std::cmp_greater(std::distance(first, end), most)) {
      Tally sum;
      for (auto each = first; each != end; each = tallies_.erase(each)) {
        const auto& [series, tally] = *each;
        sum.count += tally.count;
        sum.tag_digests += series.tag == kAnyTag ? tally.tag_digests : tally.count * tag_digest(series.tag);
        sum.last.order = std::max(sum.last.order, tally.last.order);
      }
      all.tag = kAnyTag;
      tallies_[all] = sum;
    }
    first = end;
  }
}

// Programs do leak the requests of their sends.
void GapSummary::forget_sends(size_t most) {
  std::vector<RequestId> sends;
  for (const auto& [id, request] : requests_) {
    const std::optional<CallHead>& head = request.head;
    if (head && head->kind == CallKind::kSend && head->form == CallForm::kNonblocking) sends.push_back(id);
  }
  for (size_t i = 0; i + most < sends.size(); ++i) free(sends[i]);
  has_forgotten_sends_ |= sends.size() > most;
}

void GapSummary::forget_counts(size_t most) {
  flags_ |= kLacksCounts;
  tallies_.clear();
  lineages_.clear();
  requests_.erase(requests_.begin(), newest(requests_, most));
  communicators_.erase(communicators_.begin(), newest(communicators_, most));
}

}  // namespace mpirr::format
