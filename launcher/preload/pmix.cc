// The rank's part in launcher/pmix_socket.h.
#include <fcntl.h>
#include <netinet/in.h>
#include <unistd.h>

#include <cstdlib>

#include "base/interpose.h"
#include "launcher/preload/control.h"

namespace {

bool is_held_by_keeper = false;

bool is_pmix_server(const sockaddr* address) {
  const char* port = getenv(mpirr::launcher::kPmixPortVariable);
  if (port == nullptr || address == nullptr || address->sa_family != AF_INET) return false;
  const auto& internet = *reinterpret_cast<const sockaddr_in*>(address);
  return ntohl(internet.sin_addr.s_addr) == INADDR_LOOPBACK && ntohs(internet.sin_port) == atoi(port);
}

// The MPI library would exit next in any case. It is loaded late, where RTLD_NEXT does not reach.
int abort_or_exit(const char* name, const void* caller, int status, const char* text, void* ranks, size_t count) {
  if (is_held_by_keeper) _exit(status);
  Dl_info component{};
  dladdr(caller, &component);
  void* abort = dlsym(RTLD_NEXT, name);
  if (abort == nullptr) abort = dlsym(dlopen(component.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
  return reinterpret_cast<int (*)(int, const char*, void*, size_t)>(abort)(status, text, ranks, count);
}

}  // namespace

MPIRR_INTERPOSE(int, connect, (int fd, const sockaddr* address, socklen_t size)) {
  using mpirr::launcher::kPmixSocketNumber;
  if (!is_held_by_keeper && is_pmix_server(address)) {
    const mpirr::ErrnoKeeper keeper;
    // A second MPI program of the same script finds it used.
    sockaddr_in peer{};
    socklen_t peer_size = sizeof peer;
    is_held_by_keeper = getsockname(kPmixSocketNumber, reinterpret_cast<sockaddr*>(&peer), &peer_size) == 0 &&
                        peer.sin_port == 0 && dup3(kPmixSocketNumber, fd, O_CLOEXEC) == fd;
  }
  return MPIRR_NEXT(connect)(fd, address, size);
}

MPIRR_INTERPOSE(int, PMIx_Abort, (int status, const char* text, void* ranks, size_t count)) {
  return abort_or_exit("PMIx_Abort", __builtin_return_address(0), status, text, ranks, count);
}

// The name in the copy of PMIx that Open MPI 4 brings.
MPIRR_INTERPOSE(int, OPAL_MCA_PMIX3X_PMIx_Abort, (int status, const char* text, void* ranks, size_t count)) {
  return abort_or_exit("OPAL_MCA_PMIX3X_PMIx_Abort", __builtin_return_address(0), status, text, ranks, count);
}
