// The proxy in `replay --startup`: a process manager for one rank, which knows only what that rank was told before.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pmi_proxy/codec.h"
#include "pmi_proxy/machine.h"
#include "recording/transcript.h"

namespace mpirr::pmi {

class Server : public Machine {
 public:
  struct Stop {
    enum class Reason {
      Departure,      // The rank asked for something other than the record holds.
      NeverAnswered,  // The recorded rank was still waiting for this reply when it ended.
      Abort,          // As the recorded rank did.
    };
    Reason reason;
    std::string text;
  };
  using Observer = std::function<void(const Message& request, const std::vector<Message>& replies)>;

  // Throws if an entry is no PMI message.
  Server(const recording::Transcript& transcript, Observer observer);

  Outgoing from_rank(std::string_view bytes) override;
  Outgoing from_launcher(std::string_view /*bytes*/) override { return {}; }

  const std::optional<Stop>& stop() const { return stop_; }

 private:
  struct Exchange {
    Message request;
    std::vector<Message> replies;
  };

  std::vector<Message> serve(const Message& request);
  std::vector<Message> live_replies(const Message& request, const Exchange& recorded);

  std::vector<Exchange> exchanges_;
  size_t next_ = 0;
  Observer observer_;
  Decoder requests_;
  std::map<std::string, std::string> own_values_;
  std::optional<Stop> stop_;
};

}  // namespace mpirr::pmi
