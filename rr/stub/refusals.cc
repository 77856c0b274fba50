// The lists are by record_syscall.cc of rr 5.6 to 5.9: a request passes only if each of these knows it.
// Requests are listed by what passes, so that those of a future kernel fail too. libseccomp cannot express that.
#include "rr/stub/refusals.h"

#include <asm/prctl.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "rr/unknown_calls.h"

// In Linux 4.18, a structure there has a member of this name.
#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wkeyword-macro"
#define private private_key
#include <linux/keyctl.h>
#undef private

namespace {

using mpirr::rr::kFirstCallOfRr;
using mpirr::rr::kFirstNewCall;
using mpirr::rr::kUnknownCalls;

struct Requests {
  uint32_t call;
  uint32_t argument;
  std::initializer_list<uint32_t> known;
  int error = EINVAL;
  uint32_t ignored_bits = 0;
  // Only a request with these values in these bits is concerned.
  uint32_t scope_bits = 0;
  uint32_t scope = 0;
};

constexpr uint32_t kSetVma = 0x53564d41;  // PR_SET_VMA of Linux 5.17.
constexpr uint32_t kIoctlReads = _IOC_READ << _IOC_DIRSHIFT;
constexpr uint32_t kIoctlType = _IOC_TYPEMASK << _IOC_TYPESHIFT;

// clang-format off
const std::initializer_list<Requests> kRequests{
    {SYS_futex, 1,
     {FUTEX_WAIT, FUTEX_WAKE, FUTEX_WAIT_BITSET, FUTEX_WAKE_BITSET, FUTEX_REQUEUE, FUTEX_CMP_REQUEUE,
      FUTEX_WAKE_OP},
     ENOSYS, FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME},
    {SYS_madvise, 2,
     {MADV_NORMAL, MADV_RANDOM, MADV_SEQUENTIAL, MADV_WILLNEED, MADV_DONTNEED, MADV_REMOVE, MADV_DONTFORK,
      MADV_DOFORK, MADV_MERGEABLE, MADV_UNMERGEABLE, MADV_HUGEPAGE, MADV_NOHUGEPAGE, MADV_DONTDUMP, MADV_DODUMP,
      MADV_WIPEONFORK, MADV_KEEPONFORK}},
    {SYS_fcntl, 1,
     {F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_GETLK, F_SETLK, F_SETLKW, F_OFD_GETLK,
      F_OFD_SETLK, F_OFD_SETLKW, F_SETOWN, F_SETOWN_EX, F_GETOWN_EX, F_GETSIG, F_SETSIG, F_NOTIFY, F_SETPIPE_SZ,
      F_GETPIPE_SZ, F_ADD_SEALS, F_GET_SEALS, F_GET_RW_HINT, F_SET_RW_HINT}},
    {SYS_prctl, 0,
     {PR_GET_NAME, PR_SET_NAME, PR_GET_PDEATHSIG, PR_SET_PDEATHSIG, PR_GET_DUMPABLE, PR_SET_DUMPABLE,
      PR_GET_KEEPCAPS, PR_SET_KEEPCAPS, PR_GET_SECCOMP, PR_SET_SECCOMP, PR_GET_TSC, PR_SET_TSC,
      PR_GET_SECUREBITS, PR_SET_SECUREBITS, PR_GET_TIMERSLACK, PR_SET_TIMERSLACK, PR_GET_CHILD_SUBREAPER,
      PR_SET_CHILD_SUBREAPER, PR_GET_NO_NEW_PRIVS, PR_SET_NO_NEW_PRIVS, PR_GET_THP_DISABLE, PR_SET_THP_DISABLE,
      PR_GET_SPECULATION_CTRL, PR_SET_SPECULATION_CTRL, PR_CAPBSET_READ, PR_CAPBSET_DROP, PR_CAP_AMBIENT,
      PR_MCE_KILL, PR_MCE_KILL_GET, PR_SET_PTRACER, kSetVma}},
    {SYS_arch_prctl, 0, {ARCH_SET_FS, ARCH_GET_FS, ARCH_SET_GS, ARCH_GET_GS, ARCH_SET_CPUID, ARCH_GET_CPUID}},
    {SYS_shmctl, 1, {IPC_RMID, IPC_SET, IPC_STAT, IPC_INFO, SHM_LOCK, SHM_UNLOCK, SHM_STAT, SHM_INFO}},
    {SYS_msgctl, 1, {IPC_RMID, IPC_SET, IPC_STAT, IPC_INFO, MSG_STAT, MSG_INFO}},
    {SYS_semctl, 2,
     {IPC_RMID, IPC_SET, IPC_STAT, IPC_INFO, SEM_STAT, SEM_INFO, GETPID, GETVAL, GETALL, GETNCNT, GETZCNT,
      SETVAL, SETALL}},
    {SYS_keyctl, 0,
     {KEYCTL_GET_KEYRING_ID, KEYCTL_JOIN_SESSION_KEYRING, KEYCTL_UPDATE, KEYCTL_REVOKE, KEYCTL_SETPERM,
      KEYCTL_DESCRIBE, KEYCTL_CLEAR, KEYCTL_LINK, KEYCTL_UNLINK, KEYCTL_SEARCH, KEYCTL_READ, KEYCTL_SET_TIMEOUT,
      KEYCTL_INVALIDATE, KEYCTL_GET_PERSISTENT},
     EOPNOTSUPP},

    // rr lets an unknown ioctl pass, unless it is declared to return data, or is for a terminal, a socket or a radio.
    // Those of cameras, USB and input devices, which rr knows too, are left out.
    {SYS_ioctl, 1,
     {TIOCGPTN, TIOCGPKT, TIOCGPTLCK, TIOCGEXCL, FS_IOC_GETFLAGS, FS_IOC_GETVERSION, FS_IOC_FSGETXATTR,
      BLKGETSIZE64, BLKBSZGET},
     ENOTTY, 0, kIoctlReads, kIoctlReads},
    {SYS_ioctl, 1,
     {TCGETS, TCSETS, TCSETSW, TCSETSF, TCGETA, TCSETA, TCSETAW, TCSETAF, TCSBRK, TCSBRKP, TCXONC, TCFLSH,
      TIOCEXCL, TIOCNXCL, TIOCSCTTY, TIOCNOTTY, TIOCGPGRP, TIOCSPGRP, TIOCGSID, TIOCOUTQ, TIOCGWINSZ,
      TIOCSWINSZ, TIOCPKT, TIOCGETD, TIOCSETD, TIOCSPTLCK, TIOCGPTPEER, FIONREAD, FIONBIO, FIOASYNC, FIOCLEX,
      FIONCLEX},
     ENOTTY, 0, kIoctlType, 'T' << _IOC_TYPESHIFT},
    {SYS_ioctl, 1,
     {SIOCGIFCONF, SIOCGIFNAME, SIOCGIFINDEX, SIOCGIFFLAGS, SIOCGIFPFLAGS, SIOCGIFADDR, SIOCGIFDSTADDR,
      SIOCGIFBRDADDR, SIOCGIFNETMASK, SIOCGIFHWADDR, SIOCGIFMETRIC, SIOCGIFMTU, SIOCGIFMAP, SIOCGIFTXQLEN,
      SIOCSIFFLAGS, SIOCSIFADDR, SIOCETHTOOL, SIOCBONDINFOQUERY},
     ENOTTY, 0, kIoctlType, 0x89 << _IOC_TYPESHIFT},
    {SYS_ioctl, 1, {}, ENOTTY, 0, kIoctlType, 0x8b << _IOC_TYPESHIFT},
};
// clang-format on

// A seccomp program. Its one register holds what was last loaded.
class Filter {
 public:
  void load(size_t offset) { add(BPF_LD | BPF_W | BPF_ABS, offset); }
  void keep_bits(uint32_t bits) { add(BPF_ALU | BPF_AND | BPF_K, bits); }
  // Passes over so many instructions.
  void skip_if(uint16_t test, uint32_t value, size_t count) { add(BPF_JMP | test | BPF_K, value, count, 0); }
  void skip_unless(uint16_t test, uint32_t value, size_t count) { add(BPF_JMP | test | BPF_K, value, 0, count); }
  void allow() { add(BPF_RET | BPF_K, SECCOMP_RET_ALLOW); }
  void refuse(int error) { add(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error); }

  bool install() {
    const sock_fprog program{size_, code_.data()};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
  }

 private:
  void add(uint16_t operation, uint32_t value, uint8_t if_true = 0, uint8_t if_false = 0) {
    code_.at(size_++) = {operation, if_true, if_false, value};
  }

  std::array<sock_filter, BPF_MAXINSNS> code_{};
  uint16_t size_ = 0;
};

void add_requests(Filter& filter, const Requests& requests) {
  const size_t request = offsetof(seccomp_data, args) + requests.argument * sizeof(uint64_t);
  size_t left = requests.known.size();
  filter.load(offsetof(seccomp_data, nr));
  filter.skip_unless(BPF_JEQ, requests.call, left + 7);
  filter.load(request);
  filter.keep_bits(requests.scope_bits);
  filter.skip_unless(BPF_JEQ, requests.scope, left + 4);
  filter.load(request);
  filter.keep_bits(~requests.ignored_bits);
  for (const uint32_t known : requests.known) filter.skip_if(BPF_JEQ, known, left--);
  filter.refuse(requests.error);
  filter.allow();
}

}  // namespace

bool refuse_what_rr_does_not_know() {
  Filter filter;
  filter.load(offsetof(seccomp_data, arch));
  filter.skip_if(BPF_JEQ, AUDIT_ARCH_X86_64, 1);
  filter.allow();
  for (const Requests& requests : kRequests) add_requests(filter, requests);
  filter.load(offsetof(seccomp_data, nr));
  for (const int call : kUnknownCalls) {
    filter.skip_unless(BPF_JEQ, call, 1);
    filter.refuse(ENOSYS);
  }
  filter.skip_unless(BPF_JGE, kFirstNewCall, 2);
  filter.skip_if(BPF_JGE, kFirstCallOfRr, 1);
  filter.refuse(ENOSYS);
  filter.allow();
  return filter.install();
}
