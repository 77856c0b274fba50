// `rr replay`, stopped just after the rank's exec, and the connection to its gdb server.
#pragma once

#include "base/janitor.h"
#include "debugger/machines/rank_output.h"
#include "debugger/protocol/packets.h"
#include "recording/recording.h"

namespace mpirr::debugger {

// Every function throws if rr has died.
class RrLink {
 public:
  RrLink(const recording::RecordedRank& rank, Console& console);

  void send(std::string_view packet, std::optional<std::string_view> second = {}) { stream_.send(packet, second); }
  // Nothing if no packet has come within a few milliseconds.
  std::optional<std::string> await();
  std::string receive();
  std::string ask(std::string_view packet);
  void drain_output() { output_.drain(); }

  // One of the commands that rr adds to gdb. Returns what it prints.
  std::string command(std::string_view name, std::string_view argument = "", ThreadId thread = -1);

  // The event that rr is running towards.
  uint64_t event();
  // Whether it has replayed all that the rank did. It then stops with no signal, whatever it is asked.
  bool is_at_end() { return event() == end_event_; }
  // The trace that rr reads.
  fs::path trace() const;
  // Of the selected thread.
  pid_t live_id(ThreadId thread);

  int checkpoint();
  // After one or more return_to(), call settle() once.
  void return_to(int checkpoint);
  void settle();

 private:
  uint64_t mirror_trace(const recording::RecordedRank& rank) const;
  Launch prepare(const recording::RecordedRank& rank);
  Fd connect_to_rr(Console& console);
  void choose_counter(const fs::path& file) const;
  [[noreturn]] void fail();

  TemporaryDirectory directory_;
  uint64_t end_event_ = 0;
  RankOutput output_;
  Process rr_;
  PacketStream stream_;
  bool names_are_plain_ = true;
};

}  // namespace mpirr::debugger
