#include "pmi_proxy/server.h"

#include "base/error.h"
#include "pmi_proxy/vocabulary.h"

namespace mpirr::pmi {
namespace {

// Values are left out: they hold this run's addresses and ports.
bool asks_the_same(const Message& recorded, const Message& live) {
  return recorded.command() == live.command() && recorded.get("key") == live.get("key") &&
         recorded.get("pmi_version") == live.get("pmi_version");
}

}  // namespace

Server::Server(const recording::Transcript& transcript, Observer observer) : observer_(std::move(observer)) {
  for (const recording::TranscriptEntry& entry : transcript) {
    if (entry.is_request()) {
      exchanges_.push_back({Message::decode(entry.message)});
    } else if (!exchanges_.empty()) {
      exchanges_.back().replies.push_back(Message::decode(entry.message));
    }
  }
}

Outgoing Server::from_rank(std::string_view bytes) {
  Outgoing outgoing;
  requests_.feed(bytes);
  try {
    for (std::optional<Message> request; !stop_ && (request = requests_.next());) {
      for (const Message& reply : serve(*request)) outgoing.to_rank.push_back(reply.bytes());
    }
  } catch (const Error& error) {
    stop_ = {Stop::Reason::Departure, error.what()};
  }
  outgoing.is_last = stop_.has_value();
  return outgoing;
}

std::vector<Message> Server::serve(const Message& request) {
  // The journal stands in for the library after MPI_Init, so what the library asked later on is not asked again.
  if (request.command() == "finalize" && next_ < exchanges_.size() &&
      exchanges_.back().request.command() == "finalize") {
    next_ = exchanges_.size() - 1;
  }
  if (next_ == exchanges_.size() || !asks_the_same(exchanges_[next_].request, request)) {
    throw Error("PMI request {} departs from the recording: expected {}, found '{}'", next_ + 1,
                next_ < exchanges_.size() ? "'" + exchanges_[next_].request.describe() + "'" : "no more requests",
                request.describe());
  }
  const Exchange& recorded = exchanges_[next_++];
  if (abort_code(request)) {
    stop_ = {Stop::Reason::Abort, fmt::format("the rank aborts the job, as recorded: '{}'", request.describe())};
  } else if (recorded.replies.empty() && next_ == exchanges_.size()) {
    stop_ = {Stop::Reason::NeverAnswered,
             fmt::format("PMI request {}, '{}', was never answered in the recorded job", next_, request.describe())};
  }
  std::vector<Message> replies = live_replies(request, recorded);
  if (!stop_) observer_(request, replies);
  return replies;
}

std::vector<Message> Server::live_replies(const Message& request, const Exchange& recorded) {
  if (const auto key = key_to_put(request)) own_values_[*key] = request.get("value").value_or("");
  if (const auto key = key_to_get(request); key && !recorded.replies.empty()) {
    if (*key == kTopologyFileKey) return {answer_get(request, std::nullopt)};
    if (const auto own = own_values_.find(*key); own != own_values_.end()) return {answer_get(request, own->second)};
  }
  std::vector<Message> replies;
  replies.reserve(recorded.replies.size());
  for (const Message& reply : recorded.replies) replies.push_back(addressed_to(request, reply));
  return replies;
}

}  // namespace mpirr::pmi
