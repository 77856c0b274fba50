// Moves bytes between two sockets and a Machine, on a thread of its own.
#pragma once

#include <memory>

#include "base/fd.h"
#include "pmi_proxy/machine.h"

namespace mpirr::pmi {

class Session {
 public:
  // `launcher` may be empty. The rank's closing of its socket is not passed on, since launchers kill a job at that.
  // `machine` belongs to the session's thread until stop() returns.
  Session(Machine& machine, Fd rank, Fd launcher);
  ~Session();

  // Becomes readable when the machine has said its last, or the launcher has closed its socket.
  int finished_fd() const;

  // Hands the machine what the rank has sent so far, and ends the thread. The rank's socket stays open.
  void stop();

  // Closes the rank's socket, after stop().
  void hang_up();

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace mpirr::pmi
