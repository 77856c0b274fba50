// What the handlers in this folder share.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

// glibc's sigaction, under a name that neither we nor UCX interpose.
extern "C" int __sigaction(int signal, const struct sigaction* action, struct sigaction* old);

namespace mpirr::journal::stacks {

// Makes a signal arrive again once its handler has returned. A fault does so by itself, with the same address and
// registers, which keeps the core file as it would have been.
inline void deliver_again(int signal, const siginfo_t& info) {
  const bool is_fault = info.si_code > 0 && !(signal == SIGBUS && info.si_code == BUS_MCEERR_AO);
  if (!is_fault) syscall(SYS_tgkill, syscall(SYS_getpid), syscall(SYS_gettid), signal);
}

}  // namespace mpirr::journal::stacks
