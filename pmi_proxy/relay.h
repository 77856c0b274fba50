// The proxy while recording. It passes the exchange on and reports it, answers the request for the node map itself if
// the job is isolated, and holds back an abort, which would make the launcher kill this rank's recorder too.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "pmi_proxy/codec.h"
#include "pmi_proxy/machine.h"
#include "recording/transcript.h"

namespace mpirr::pmi {

class Relay : public Machine {
 public:
  using Observer = std::function<void(recording::TranscriptEntry::From, const std::string& message)>;

  Relay(std::optional<std::string> node_map, Observer observer)
      : node_map_(std::move(node_map)), observer_(std::move(observer)) {}

  Outgoing from_rank(std::string_view bytes) override;
  Outgoing from_launcher(std::string_view bytes) override;

  const std::optional<Message>& held_abort() const { return held_abort_; }
  bool rank_has_spoken() const { return rank_has_spoken_; }
  bool rank_has_finalized() const { return rank_has_finalized_; }

  // What it could not decode. From there on bytes pass unseen, since the launcher may well understand them.
  const std::optional<std::string>& fault() const { return fault_; }

 private:
  std::optional<Message> next_or_pass(Decoder& decoder, std::vector<std::string>& destination);

  std::optional<std::string> node_map_;
  Observer observer_;
  Decoder requests_;
  Decoder replies_;
  std::optional<Message> held_abort_;
  bool rank_has_spoken_ = false;
  bool rank_has_finalized_ = false;
  std::optional<std::string> fault_;
};

}  // namespace mpirr::pmi
