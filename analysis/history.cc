#include "analysis/history.h"

#include <algorithm>

#include "format/type_signature.h"

namespace mpirr::analysis {
namespace {

constexpr size_t kMostEventsInMemory = (16 << 20) / sizeof(Event);
constexpr size_t kMostQuickEvents = 1024;

uint16_t flag_if(bool condition, Event::Flag flag) { return condition ? flag : 0; }

// Libraries do these without a word between the ranks, and programs rely on that.
bool is_collective_in_name(std::string_view function) {
  return function == "MPI_Comm_free" || function.ends_with("_set_info") || function.starts_with("MPI_File_");
}

}  // namespace

const Event* History::Cursor::fetch() {
  const uint64_t next = rank_->first + index_;
  const uint64_t left = rank_->count - index_;
  if (left == 0) return nullptr;
  if (next >= history_->spilled_) {
    ahead_ = std::span(history_->latest_).subspan(next - history_->spilled_, left);
  } else {
    piece_.resize(std::min({piece_length_, left, history_->spilled_ - next}));
    history_->file_.read(next * sizeof(Event), std::as_writable_bytes(std::span(piece_)));
    ahead_ = piece_;
  }
  return ahead_.data();
}

int History::find(int rank) const {
  if (rank >= 0 && rank < std::ssize(ranks) && ranks[rank].rank == rank) return rank;
  const auto found = std::ranges::lower_bound(ranks, rank, {}, &Rank::rank);
  return found != ranks.end() && found->rank == rank ? static_cast<int>(found - ranks.begin()) : -1;
}

HistoryWriter::HistoryWriter(History& history) : history_(&history) {
  history.types.emplace_back();
  while (history.types.size() < format::kBasicTypes.size()) {
    history.types.emplace_back(1, static_cast<char>(history.types.size()));
  }
}

void HistoryWriter::read(const recording::RecordedRank& rank, symbols::SourceResolver& resolver) {
  const RankJournal journal(rank, resolver);
  OperationReader operations(journal.reader(), std::bind_front(&HistoryWriter::begun, this),
                             std::bind_front(&HistoryWriter::finished, this));
  begin_rank(journal, operations.calls());
  while (const format::CallRecord* call = operations.next()) called(*call);
}

void HistoryWriter::begin_rank(const RankJournal& journal, const format::CallReader& calls) {
  own_ = {&journal, &calls};
  history_->ranks.push_back({journal.rank(), history_->spilled_ + history_->latest_.size()});
  history_->ranks.back().lacks_digests = journal.reader().header().version == 1;
  history_->ranks.back().is_cut_short = journal.reader().incomplete().has_value();
  for (const auto& [number, signature] : journal.signatures()) {
    if (history_->types.size() == UINT16_MAX) break;
    const auto [known, is_new] = type_numbers_.try_emplace(signature, history_->types.size());
    if (is_new) history_->types.push_back(signature);
    own_.types[number] = known->second;
  }
}

TypeId HistoryWriter::type(uint64_t number) const {
  if (number < format::kBasicTypes.size()) return number;
  const auto found = own_.types.find(number);
  return found != own_.types.end() ? found->second : 0;
}

uint32_t HistoryWriter::context(uint64_t identity) {
  const auto [known, is_new] = context_numbers_.try_emplace(identity, history_->contexts.size());
  if (is_new) history_->contexts.push_back({identity});
  History::Context& found = history_->contexts[known->second];
  if (found.ranks.empty() || found.ranks.back() != own_.journal->rank()) {
    found.ranks.push_back(own_.journal->rank());
    found.joins.push_back(0);
  }
  return known->second;
}

void HistoryWriter::begun(const Operation& operation, const format::CallRecord& by) {
  History::Rank& rank = history_->ranks.back();
  rank.has_threads |= own_.thread.value_or(by.thread) != by.thread;
  own_.thread = by.thread;
  Event event{.call = by.number,
              .bytes = operation.bytes,
              .site = history_->sites.add(*own_.journal, by.function, by.site),
              .context = context(operation.context),
              .peer = operation.peer,
              .tag = operation.tag,
              .type = type(operation.sent_type),
              .thread = static_cast<uint16_t>(by.thread),
              .kind = Event::Kind::kSend};
  if (operation.kind == Operation::Kind::kReceive) {
    describe_receive(operation, event);
  } else {
    event.digest = by.details.digest;
    event.non_finite = by.details.non_finite;
    event.flags = flag_if(operation.send_mode == format::SendMode::kSynchronous, Event::kIsSynchronous) |
                  flag_if(operation.send_mode == format::SendMode::kBuffered, Event::kIsBuffered);
    if (operation.kind == Operation::Kind::kCollective) describe_join(operation, by, event);
  }
  own_.open.emplace(operation.order, Open{rank.count, event});
  append(event);
}

// A probe and the receive for what it found are one choice.
void HistoryWriter::describe_receive(const Operation& operation, Event& event) {
  event.kind = Event::Kind::kReceive;
  event.type = type(operation.received_type);
  format::Envelope asked{operation.peer, operation.tag};
  if (const auto& probe = own_.probe; probe && probe->communicator == operation.communicator->id &&
                                      probe->matched->tag == operation.tag &&
                                      operation.channel(0, *probe->matched).sender == operation.peer) {
    asked = *probe->receive;
    event.flags = Event::kIsLoose;
  }
  event.flags |= flag_if(asked.peer == format::kAnySource, Event::kAnySource) |
                 flag_if(asked.tag == format::kAnyTag, Event::kAnyTag);
  history_->ranks.back().chooses |= event.is(Event::kAnySource);
}

void HistoryWriter::describe_join(const Operation& operation, const format::CallRecord& by, Event& event) {
  History::Context& joined = history_->contexts[event.context];
  ++joined.joins.back();
  const bool is_local = is_collective_in_name(by.function);
  const bool from_root = operation.pattern == Pattern::kFromRoot;
  const bool gives = !operation.is_root || *operation.is_root == from_root;
  event.kind = Event::Kind::kJoin;
  event.peer = static_cast<int>(joined.ranks.size() - 1);
  event.tag = type(operation.received_type);
  event.bytes = by.details.balance != 0 ? by.details.balance : by.bytes.value_or(0);
  event.flags = flag_if(is_local, Event::kIsBuffered) | flag_if(gives, Event::kGives) |
                flag_if(!is_local && (!operation.is_root || !gives), Event::kTakes) |
                flag_if(by.details.balance != 0, Event::kHasBalance) |
                flag_if(operation.pattern == Pattern::kNeighbours, Event::kIsLoose);
}

void HistoryWriter::finished(const Operation& operation, const format::CallRecord& by, const format::Completion& how) {
  const auto found = own_.open.find(operation.order);
  if (found == own_.open.end()) return;
  Open& open = found->second;
  const bool is_own_call = by.number == open.event.call;
  const bool blocks =
      is_own_call && by.form != format::CallForm::kNonblocking && by.kind != format::CallKind::kSendReceive;
  const bool was_wild = open.event.peer == format::kAnySource || open.event.tag == format::kAnyTag;
  if (how.matched && operation.kind == Operation::Kind::kReceive) {
    open.event.peer = operation.channel(0, *how.matched).sender;
    open.event.tag = how.matched->tag;
  }
  open.event.flags |= flag_if(how.cancelled, Event::kIsUnseen) | flag_if(blocks, Event::kBlocks) |
                      flag_if(blocks && by.form == format::CallForm::kPoll, Event::kIsLoose);
  if (blocks || was_wild || how.cancelled) amend(open);
  // It says nothing of where the program waits if the library has finished a send at once.
  if (by.form == format::CallForm::kNonblocking && operation.kind != Operation::Kind::kReceive) {
    own_.quick.push_back(open.index);
  } else if (!blocks) {
    own_.done.push_back(done(open.index, by));
  }
  own_.open.erase(found);
}

Event HistoryWriter::done(uint64_t index, const format::CallRecord& by) {
  const bool is_chosen = by.kind == format::CallKind::kCompleteAny;
  history_->ranks.back().chooses |= is_chosen;
  const bool is_loose = by.form != format::CallForm::kBlocking || is_chosen;
  return {.call = by.number,
          .bytes = by.requests.size(),
          .digest = index,
          .site = history_->sites.add(*own_.journal, by.function, by.site),
          .flags = static_cast<uint16_t>(flag_if(is_loose, Event::kIsLoose) | flag_if(is_chosen, Event::kIsChosen) |
                                         flag_if(by.kind == format::CallKind::kRequestFree, Event::kIsUnseen))};
}

void HistoryWriter::called(const format::CallRecord& call) {
  for (const format::Communicator& made : call.new_communicators) context(made.identity);
  if (call.kind == format::CallKind::kLocal || call.failed_poll) return;
  if (call.function == "MPI_Finalize") history_->ranks.back().finalize_call = call.number;
  own_.probe.reset();
  if (call.kind == format::CallKind::kProbe && call.matched && call.receive) own_.probe = call;

  // Which of the quick requests a call has ended is known only when none is left.
  if (call.form == format::CallForm::kNonblocking) own_.quick_requests += call.completions.size();
  own_.quick_requests -= std::min(own_.quick_requests, call.details.quick_ends);
  if (own_.quick_requests == 0 || own_.quick.size() > kMostQuickEvents) {
    for (const uint64_t index : own_.quick) {
      Event& event = own_.done.emplace_back(done(index, call));
      if (own_.quick_requests != 0 || own_.quick.size() > call.details.quick_ends) event.flags = Event::kIsUnseen;
    }
    own_.quick.clear();
  }
  for (const Event& event : own_.done) append(event);
  own_.done.clear();
}

void HistoryWriter::append(const Event& event) {
  std::vector<Event>& latest = history_->latest_;
  if (latest.size() == kMostEventsInMemory) {
    history_->file_.append(std::as_bytes(std::span(latest)));
    history_->spilled_ += latest.size();
    latest.clear();
  }
  latest.push_back(event);
  ++history_->ranks.back().count;
}

void HistoryWriter::amend(const Open& open) {
  const uint64_t place = history_->ranks.back().first + open.index;
  if (place < history_->spilled_) return history_->file_.rewrite(place * sizeof(Event), format::bytes_of(open.event));
  history_->latest_[place - history_->spilled_] = open.event;
}

}  // namespace mpirr::analysis
