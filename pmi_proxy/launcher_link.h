// The socket to the launcher's PMI server, and the few things that mpirr says on it in its own name.
#pragma once

#include <optional>
#include <string>

#include "base/environment.h"
#include "base/fd.h"
#include "pmi_proxy/codec.h"

namespace mpirr::pmi {

class LauncherLink {
 public:
  // Nothing if the launcher offers no PMI socket. Under Hydra's -pmi-port it connects, and adds PMI_FD, PMI_RANK and
  // PMI_SIZE to `environment`: they win over the port in every client, so both modes are alike from here on.
  static std::optional<LauncherLink> open(Environment& environment);

  // Its number is that in PMI_FD.
  int fd() const { return socket_.get(); }

  // For Hydra, which has the job's name in no variable. Other servers insist on `init` as the first request.
  std::string ask_job_name();

  // Hydra kills the job if a socket that was spoken on closes without `finalize`. For a rank that never used PMI.
  void finalize_if_used();

  bool is_used() const { return used_; }

  void send(const Message& message);

 private:
  explicit LauncherLink(Fd socket) : socket_(std::move(socket)) {}
  void introduce(Environment& environment);
  Message receive();

  Fd socket_;
  Decoder replies_;
  bool used_ = false;
};

}  // namespace mpirr::pmi
