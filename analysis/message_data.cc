#include "analysis/message_data.h"

#include <fmt/format.h>

#include "analysis/messages.h"
#include "analysis/operations.h"
#include "analysis/rank_journal.h"
#include "format/type_signature.h"

namespace mpirr::analysis {

std::vector<MessageData> read_received_data(const recording::RecordedRank& rank, uint64_t call) {
  symbols::SourceResolver resolver;
  const RankJournal journal(rank, resolver);
  const auto signature = [mixed = journal.signatures()](uint64_t type) {
    if (type < format::kBasicTypes.size()) return std::string(type != 0 ? 1 : 0, static_cast<char>(type));
    return mixed.contains(type) ? mixed.at(type) : "";
  };
  std::vector<std::pair<MessageData, uint64_t>> messages;  // With their sizes.
  std::vector<uint64_t> other_types;
  const auto finished = [&](const Operation& operation, const format::CallRecord& by, const format::Completion& how) {
    if (by.number != call) return;
    if (operation.kind == Operation::Kind::kCollective) other_types.push_back(operation.received_type);
    if (operation.kind != Operation::Kind::kReceive || !how.matched) return;
    const int sender = operation.channel(0, *how.matched).sender;
    messages.push_back({{fmt::format("received from rank {} with tag {}", sender, how.matched->tag),
                         signature(operation.received_type), "", sender, operation.begun.number},
                        how.matched->bytes});
  };
  OperationReader operations(
      journal.reader(), [](const auto&...) {}, finished);
  bool has_windows = false;
  const format::CallRecord* found = nullptr;
  while ((found = operations.next()) != nullptr && found->number != call) {
    has_windows |= std::ranges::count(found->new_communicators, format::Communicator::Kind::kWindow,
                                      &format::Communicator::kind) > 0;
  }
  if (found == nullptr) return {};

  const std::string own_type = signature(other_types.size() == 1 ? other_types[0] : found->details.received_type);
  std::vector<MessageData> all;
  if (!found->choice.empty()) all.push_back({"received", own_type, found->choice});
  std::unique_ptr<std::string> copy;
  const format::JournalData data(journal.reader());
  std::string_view payload =
      format::as_text(data.read({.offset = found->offset, .payload = found->payload}, copy).value_or(format::Bytes()));
  if (payload.empty()) return all;
  uint64_t total = 0;
  for (const auto& [message, size] : messages) total += std::min<uint64_t>(size, payload.size() + 1);
  if (total != payload.size()) {
    // What peers have written to windows is stored with the calls that may let the rank see it.
    const bool is_plain = messages.empty() && !has_windows;
    all.push_back({is_plain ? "received" : "stored with the call, maybe from several buffers or windows",
                   is_plain ? own_type : "", std::string(payload)});
    return all;
  }
  for (auto& [message, size] : messages) {
    message.bytes = payload.substr(0, size);
    payload.remove_prefix(size);
    all.push_back(std::move(message));
  }
  return all;
}

std::vector<MessageData> read_sent_data(const recording::Recording& recording, int rank, uint64_t call) {
  std::set<int> ends = {rank};
  const format::JournalReader journal(journal_path(recording.rank(rank)));
  OperationReader operations(journal, [&](const Operation& operation, const format::CallRecord& by) {
    if (by.number == call && operation.kind == Operation::Kind::kSend &&
        std::ranges::binary_search(recording.ranks(), operation.peer)) {
      ends.insert(operation.peer);
    }
  });
  const format::CallRecord* found = nullptr;
  while ((found = operations.next()) != nullptr && found->number != call) continue;
  std::vector<MessageData> all;
  if (found == nullptr || (!found->send && found->kind != format::CallKind::kStart)) return all;
  MatchedMessages(recording, {ends.begin(), ends.end()}).for_each([&](const Message& message) {
    if (message.sent.rank != rank || message.sent.call != call || !message.certain) return;
    for (MessageData& data : read_received_data(recording.rank(message.received.rank), message.received.call)) {
      if (data.posted != message.posted || data.peer != rank) continue;
      data.heading = fmt::format("sent to rank {} with tag {}, as its call {} received it", message.received.rank,
                                 message.tag, message.received.call);
      data.peer = message.received.rank;
      all.push_back(std::move(data));
    }
  });
  return all;
}

}  // namespace mpirr::analysis
