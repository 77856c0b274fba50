// The person at gdb, as the machines need them: to be shown output and progress, and to interrupt or leave.
#pragma once

#include "debugger/machines/machine.h"
#include "debugger/protocol/packets.h"

namespace mpirr::debugger {

// Thrown when gdb has gone in the middle of something, or mpirr has been told to end.
struct UserLeft {};

class User final : public Console {
 public:
  // Blocks the signals that end mpirr, and SIGCHLD. With `talks_through_gdb`, mpirr's own streams are not the user's.
  explicit User(bool talks_through_gdb);

  // While one lives, gdb waits for the rank: it takes text, and may send Ctrl-C.
  class Waiting {
   public:
    enum class For { Program, Search };  // The rank's output is shown only for the first.

    Waiting(User& user, PacketStream* gdb, For what);
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;
    ~Waiting();

   private:
    User& user_;
  };

  void output(int stream, std::string_view bytes) override;
  bool is_interrupted() override;

  // A line from mpirr.
  void tell(std::string_view text);

  // Until `fd` is readable.
  void wait_for(int fd) const;

 private:
  bool talks_through_gdb_;
  Fd endings_;
  PacketStream* gdb_ = nullptr;
  std::optional<Waiting::For> waits_for_;
  bool is_interrupted_ = false;
  Clock::time_point waiting_since_, next_look_, next_progress_;
};

// For gdb to print, at a time when it expects that.
void print_in_gdb(PacketStream& gdb, std::string_view text);

}  // namespace mpirr::debugger
