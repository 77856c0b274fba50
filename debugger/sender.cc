#include "debugger/sender.h"

#include <algorithm>

#include "analysis/messages.h"
#include "base/error.h"
#include "base/text.h"

namespace mpirr::debugger {
namespace {

using analysis::Message;

constexpr size_t kMostListedMessages = 12;

Sender follow_collective(const analysis::CollectiveSource& source, int rank, uint64_t call) {
  const std::string what = fmt::format("call {} of rank {} is {}", call, rank, source.function);
  if (!source.root) throw Error("{}, whose result has no one sender; mpirr rank R switches to any member", what);
  if (source.call == 0) throw Error("{} from rank {}, whose call is not in the recording", what, *source.root);
  return {*source.root, source.call, fmt::format("{} from call {} of rank {}", what, source.call, *source.root)};
}

Sender follow_message(const Message& message) {
  const std::string received = fmt::format("call {} of rank {} received {} bytes with tag {}", message.received.call,
                                           message.received.rank, message.bytes, message.tag);
  if (message.sent.call == 0)
    throw Error("{} from rank {}, whose send is not in the recording", received, message.sent.rank);
  return {message.sent.rank, message.sent.call,
          fmt::format("{} from call {} of rank {}{}", received, message.sent.call, message.sent.rank,
                      message.certain ? "" : ", or from a neighbour of that call with the same tag")};
}

// Those that the call received, or began to.
std::vector<size_t> messages_of(const std::vector<Message>& messages, uint64_t call) {
  std::vector<size_t> found;
  for (size_t i = 0; i < messages.size(); ++i) {
    if (messages[i].received.call == call || messages[i].posted == call) found.push_back(i);
  }
  return found;
}

uint64_t last_receiving_call(const std::vector<Message>& messages, uint64_t latest) {
  uint64_t last = 0;
  for (const Message& message : messages) {
    if (message.received.call <= latest) last = std::max(last, message.received.call);
  }
  return last;
}

std::string list_messages(const std::vector<Message>& messages, const std::vector<size_t>& chosen) {
  std::vector<std::string> items;
  for (const size_t index : std::span(chosen).first(std::min(chosen.size(), kMostListedMessages))) {
    const Message& message = messages[index];
    items.push_back(fmt::format("{} (rank {}, tag {})", message.posted, message.sent.rank, message.tag));
  }
  return join(items, ", ") + (chosen.size() > items.size() ? ", ..." : "");
}

}  // namespace

Sender find_sender(const recording::Recording& recording, int rank, const StopRecord& present,
                   std::optional<uint64_t> named) {
  const uint64_t inside = present.is_start_of_call() ? 0 : present.progress.inside;
  const uint64_t latest = named.value_or(present.progress.call - (present.is_start_of_call() ? 1 : 0));
  const std::vector<Message> messages = analysis::messages_received(recording, rank);
  uint64_t call = named.value_or(inside);
  if (messages_of(messages, call).empty()) {
    const auto source = call != 0 ? analysis::collective_source(recording, rank, call) : std::nullopt;
    if (source && (named || source->pattern != analysis::Pattern::kBarrier))
      return follow_collective(*source, rank, call);
    call = last_receiving_call(messages, latest);
    if (call == 0) throw Error("rank {} has received no message up to call {}", rank, latest);
    if (named) throw Error("call {} received no message; the last before it that did is call {}", *named, call);
  }

  const std::vector<size_t> chosen = messages_of(messages, call);
  const bool can_choose = messages[chosen.front()].posted != messages[chosen.back()].posted;
  const std::string choice =
      fmt::format("call {} completed {} receives; in rank {}, mpirr sender N follows that of call {}", call,
                  chosen.size(), rank, list_messages(messages, chosen));
  // A watchpoint has stopped the rank in the midst of one of them, which need not be the last.
  if (can_choose && !named && call == inside) throw Error("{}", choice);
  Sender sender = follow_message(analysis::match_message(recording, rank, chosen.back()));
  if (can_choose) sender.explanation += "\n" + choice;
  return sender;
}

}  // namespace mpirr::debugger
