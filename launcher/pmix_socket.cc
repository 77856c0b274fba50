#include "launcher/pmix_socket.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/text.h"
#include "launcher/preload/control.h"

namespace mpirr::launcher {

PmixSocket::PmixSocket(const Plan& plan, Launch& command) {
  // As in "slurm.pmix.7.0.0;tcp4://127.0.0.1:40221". Every version of PMIx from 2.1 on sets this one too.
  const std::string server = command.environment.get("PMIX_SERVER_URI21").value_or("");
  if (!plan.isolated || plan.placement.launcher != "slurm" || !contains(server, ";tcp4://")) return;
  socket_ = Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket_) return;
  command.redirects.push_back({socket_.get(), kPmixSocketNumber});
  command.environment.set(kPmixPortVariable, server.substr(server.rfind(':') + 1));
}

bool PmixSocket::ends_step() const {
  pollfd watched{socket_.get()};
  return socket_ && poll(&watched, 1, 0) == 0;  // POLLHUP comes before a connection, and after its shutdown.
}

}  // namespace mpirr::launcher
