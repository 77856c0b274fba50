#include "analysis/operations.h"

#include <algorithm>

#include "format/journal_checksum.h"
#include "format/journal_encoding.h"

namespace mpirr::analysis {

using format::CallForm;
using format::CallKind;
using format::CallRecord;

namespace {

// Partitioned transfers match only each other.
constexpr uint64_t kPartitionedContext = UINT64_MAX;

uint64_t subcontext(uint64_t context, uint64_t index) { return format::checksum(format::bytes_of(context), index); }

// Stands for the operations of a blocking call that never returned. No real request has so high a number.
format::RequestId implicit_request(const CallRecord& call) { return UINT64_MAX - call.number; }

int world_peer(const format::Communicator& communicator, int peer) {
  const int world_rank = communicator.peers().world_rank(peer);
  return world_rank == format::Members::kOutsider ? kUnknownPeer : world_rank;
}

bool is_counted(const CallRecord& call) { return call.is_summary && call.folded; }

// By format::operation_name(), which is the same for all forms of a call, in every version of the format.
Pattern pattern_of(const CallRecord& collective) {
  using enum Pattern;
  const std::string name = format::operation_name(collective);
  if (name == "Barrier") return kBarrier;
  if (name == "Allreduce") return kAllNeedAll;
  if (name == "Bcast" || name == "Scatter" || name == "Scatterv") return kFromRoot;
  return name.starts_with("Neighbor_") ? kNeighbours : kOther;
}

}  // namespace

MessageChannel Operation::channel(int rank) const {
  return kind == Kind::kSend ? MessageChannel{peer, rank, context, tag} : MessageChannel{rank, peer, context, tag};
}

MessageChannel Operation::channel(int rank, const format::Envelope& matched) const {
  return {rank, world_peer(*communicator, matched.peer), context, matched.tag};
}

std::string_view noun_of(format::Communicator::Kind kind) {
  constexpr std::array kNouns = {"communicator", "window", "file"};
  return kNouns.at(static_cast<size_t>(kind));
}

bool accepts(const MessageChannel& receive, const MessageChannel& message) {
  return receive.receiver == message.receiver && receive.context == message.context &&
         (receive.sender == format::kAnySource || receive.sender == message.sender) &&
         (receive.tag == format::kAnyTag || receive.tag == message.tag);
}

const CallRecord* OperationReader::next() {
  const CallRecord* call = calls_.next();
  if (call != nullptr && call->kind != CallKind::kLocal && (!call->failed_poll || !call->completions.empty())) {
    follow(*call);
  }
  return call;
}

template <typename Visit>
void OperationReader::for_each_operation(const CallRecord& call, Visit visit) const {
  using enum Operation::Kind;
  Operation operation{.function = call.function, .begun = call, .thread = call.thread, .send_mode = call.send_mode};
  const bool has_peers =
      call.kind >= CallKind::kSend && call.kind <= CallKind::kCollective && call.kind != CallKind::kMatchedReceive;
  operation.communicator = has_peers ? calls_.communicator(call.communicator) : nullptr;
  if (operation.communicator == nullptr) return visit(operation);

  operation.context = operation.communicator->identity;
  operation.sent_type = call.details.sent_type;
  operation.received_type = call.details.received_type;
  if (call.kind == CallKind::kCollective) {
    operation.kind = kCollective;
    operation.pattern = pattern_of(call);
    if (call.root && operation.communicator->remote.empty())
      operation.is_root = *call.root == operation.communicator->rank;
    return visit(operation);
  }
  if (call.send_mode == format::SendMode::kPartitioned) {
    operation.context = subcontext(operation.context, kPartitionedContext);
  }
  const auto visit_transfer = [&](Operation::Kind kind, const format::Envelope& envelope) {
    Operation transfer = operation;
    const bool is_wildcard = kind != kSend && envelope.peer == format::kAnySource;
    transfer.peer = is_wildcard ? format::kAnySource : world_peer(*operation.communicator, envelope.peer);
    // This covers MPI_PROC_NULL too.
    transfer.kind = transfer.peer == kUnknownPeer ? kOpaque : kind;
    transfer.tag = envelope.tag;
    transfer.bytes = envelope.bytes;
    if (kind == kReceive) transfer.address = call.details.address;
    visit(transfer);
  };
  if (call.send) visit_transfer(kSend, *call.send);
  const bool only_looks = call.kind == CallKind::kProbe || call.failed_poll;
  if (call.receive) visit_transfer(only_looks ? kProbe : kReceive, *call.receive);
}

void OperationReader::begin(Operation& operation, const CallRecord& call) {
  operation.order = operations_begun_++;
  operation.count = is_counted(call) ? call.repeats : 1;
  operation.is_comparable = !is_counted(call) && !(calls_.is_past_gap() && calls_.last_calls()->lacks_counts);
  if (operation.kind == Operation::Kind::kCollective) {
    operation.position = (collectives_begun_[operation.context] += operation.count) - operation.count;
  }
  begun_(operation, call);
}

void OperationReader::start(format::RequestId request, const CallRecord& call) {
  const auto found = persistent_.find(request);
  if (found == persistent_.end()) return;
  Operation operation = found->second;
  operation.function = call.function;
  operation.begun = call;
  operation.thread = call.thread;
  begin(operation, call);
  if (!is_counted(call)) open_.emplace(request, operation);
}

// A counted call completes starts that were never open here, besides one that may be from before the gap.
void OperationReader::complete(const format::Completion& completion, const CallRecord& call) {
  const auto [first, last] = open_.equal_range(completion.request);
  if (const auto found = is_counted(call) ? persistent_.find(completion.request) : persistent_.end();
      found != persistent_.end()) {
    Operation all = found->second;
    all.count = call.repeats;
    finished_(all, call, completion);
  } else {
    for (auto entry = first; entry != last; ++entry) finished_(entry->second, call, completion);
  }
  open_.erase(first, last);
}

void OperationReader::follow(const CallRecord& call) {
  for_each_operation(call, [&](Operation& operation) {
    const bool is_collective = operation.kind == Operation::Kind::kCollective;
    if (operation.kind == Operation::Kind::kOpaque || operation.kind == Operation::Kind::kProbe) return;
    // A transfer that was refused never began, but a receive that was too short still took its message.
    if (call.finished && call.error != 0 && !call.matched && !is_collective) return;
    // Setting up a persistent collective is itself a collective.
    if (call.form != CallForm::kPersistent || is_collective) begin(operation, call);

    if (!call.finished) {
      open_.emplace(implicit_request(call), operation);
    } else if (call.form == CallForm::kPersistent) {
      if (is_collective) operation.context = subcontext(operation.context, operation.position);
      persistent_[call.new_request] = operation;
    } else if (call.form == CallForm::kNonblocking) {
      open_.emplace(call.new_request, operation);
    } else {
      finished_(operation, call, {.matched = call.matched});
    }
  });

  for (const format::RequestId request : call.requests) {
    if (call.kind == CallKind::kStart && call.error == 0) start(request, call);
    if (call.kind != CallKind::kRequestFree) continue;
    persistent_.erase(request);
    // A freed receive stays open, since it still takes a message.
    const auto found = open_.find(request);
    if (found != open_.end() && found->second.kind != Operation::Kind::kReceive) open_.erase(found);
  }
  for (const format::Completion& completion : call.completions) complete(completion, call);
}

std::vector<Operation> OperationReader::awaited_by(const CallRecord& call) const {
  std::vector<Operation> awaited;
  const auto add_request = [&](format::RequestId request) {
    const auto [first, last] = open_.equal_range(request);
    if (first == last) awaited.push_back({.function = call.function, .begun = call});
    for (auto entry = first; entry != last; ++entry) awaited.push_back(entry->second);
  };
  if (call.kind == CallKind::kCompleteAll || call.kind == CallKind::kCompleteAny) {
    std::ranges::for_each(call.requests, add_request);
  } else if (call.kind == CallKind::kProbe || call.failed_poll) {
    for_each_operation(call, [&](const Operation& operation) { awaited.push_back(operation); });
  } else if (call.form == CallForm::kBlocking) {
    add_request(implicit_request(call));
  }
  std::ranges::stable_sort(awaited, {}, &Operation::order);
  return awaited;
}

std::vector<Operation> OperationReader::open_receives() const {
  std::vector<Operation> receives;
  for (const auto& [request, operation] : open_) {
    if (operation.kind == Operation::Kind::kReceive) receives.push_back(operation);
  }
  std::ranges::sort(receives, {}, &Operation::order);
  return receives;
}

}  // namespace mpirr::analysis
