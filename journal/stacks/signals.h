// What the handlers in this folder share.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <string_view>

#include "base/fd.h"
#include "journal/core/runtime.h"

// glibc's sigaction, under a name that neither we nor UCX interpose.
extern "C" int __sigaction(int signal, const struct sigaction* action, struct sigaction* old);

namespace mpirr::journal::stacks {

// In a replay the program, and syscall() too, are told the recorded ids.
inline long own_process() {
  const OutsideProgram outside;
  return syscall(SYS_getpid);
}

inline long own_thread() {
  const OutsideProgram outside;
  return syscall(SYS_gettid);
}

inline bool is_main_thread() { return own_thread() == own_process(); }

// Appends both texts by one write, unless the file has reached `most` bytes. System calls are made directly, since the
// journal interposes libc's and would take them for the program's.
inline void append_to_file(const char* path, std::string_view first, std::string_view second = {},
                           uint64_t most = UINT64_MAX) {
  const long file = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (file < 0) return;
  const auto size = static_cast<uint64_t>(syscall(SYS_lseek, file, 0, SEEK_END));
  const std::array<iovec, 2> pieces = {
      {{const_cast<char*>(first.data()), first.size()}, {const_cast<char*>(second.data()), second.size()}}};
  if (size < most && size + first.size() + second.size() <= file_size_limit())
    syscall(SYS_writev, file, pieces.data(), pieces.size());
  syscall(SYS_close, file);
}

// Makes a signal arrive again once its handler has returned. A fault does so by itself, with the same address and
// registers, which keeps the core file as it would have been.
inline void deliver_again(int signal, const siginfo_t& info) {
  const bool is_fault = info.si_code > 0 && !(signal == SIGBUS && info.si_code == BUS_MCEERR_AO);
  if (!is_fault) {
    const OutsideProgram outside;
    syscall(SYS_tgkill, own_process(), own_thread(), signal);
  }
}

}  // namespace mpirr::journal::stacks
