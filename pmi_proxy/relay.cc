#include "pmi_proxy/relay.h"

#include "base/error.h"
#include "pmi_proxy/vocabulary.h"

namespace mpirr::pmi {

using From = recording::TranscriptEntry::From;

Outgoing Relay::from_rank(std::string_view bytes) {
  Outgoing outgoing;
  rank_has_spoken_ = true;
  requests_.feed(bytes);
  while (const std::optional<Message> request = next_or_pass(requests_, outgoing.to_launcher)) {
    observer_(From::Rank, request->bytes());
    if (abort_code(*request)) {
      held_abort_ = request;
      outgoing.is_last = true;
      break;
    }
    if (node_map_ && key_to_get(*request) == kNodeMapKey) {
      outgoing.to_rank.push_back(answer_get(*request, node_map_).bytes());
      observer_(From::Proxy, outgoing.to_rank.back());
    } else {
      rank_has_finalized_ |= request->command() == "finalize";
      outgoing.to_launcher.push_back(request->bytes());
    }
  }
  return outgoing;
}

Outgoing Relay::from_launcher(std::string_view bytes) {
  Outgoing outgoing;
  replies_.feed(bytes);
  while (const std::optional<Message> reply = next_or_pass(replies_, outgoing.to_rank)) {
    observer_(From::Launcher, reply->bytes());
    outgoing.to_rank.push_back(reply->bytes());
  }
  return outgoing;
}

std::optional<Message> Relay::next_or_pass(Decoder& decoder, std::vector<std::string>& destination) {
  try {
    if (!fault_) return decoder.next();
  } catch (const Error& error) {
    fault_ = error.what();
  }
  destination.push_back(decoder.take_rest());
  return std::nullopt;
}

}  // namespace mpirr::pmi
