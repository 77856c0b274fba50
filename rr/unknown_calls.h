// The system calls that one or more of rr 5.6 to 5.9 lack, by their syscalls.py.
#pragma once

#include <sys/syscall.h>

#include <algorithm>
#include <array>

namespace mpirr::rr {

// Those from Linux 5.1 on go by number, as the headers may be older.
// clang-format off
inline constexpr std::array kUnknownCalls{
    // Of use to programs.
    SYS_move_pages, SYS_migrate_pages, SYS_preadv2, SYS_pwritev2, SYS_mlock2, SYS_vmsplice, SYS_tee, SYS_futimesat,
    SYS_sched_rr_get_interval, SYS_remap_file_pages, SYS_request_key, SYS_ustat, SYS_uselib,
    // rr itself refuses the first of these and of io_uring's.
    SYS_io_setup, SYS_io_destroy, SYS_io_getevents, SYS_io_submit, SYS_io_cancel, SYS_io_pgetevents,
    // For administrators.
    SYS_syslog, SYS_vhangup, SYS_settimeofday, SYS_swapon, SYS_swapoff, SYS_reboot, SYS_init_module, SYS_finit_module,
    SYS_delete_module, SYS_kexec_load, SYS_kexec_file_load, SYS_lookup_dcookie, SYS_bpf,
    425, 426, 427,                 // io_uring_setup to io_uring_register
    428, 429, 430, 431, 432, 433,  // open_tree to fspick
    437, 438,                      // openat2 and pidfd_getfd
};
// clang-format on
// From process_madvise of Linux 5.10, up to rr's own calls.
inline constexpr int kFirstNewCall = 440;
inline constexpr int kFirstCallOfRr = 1000;

constexpr bool is_unknown_call(long number) {
  return (number >= kFirstNewCall && number < kFirstCallOfRr) || std::ranges::count(kUnknownCalls, number) > 0;
}

}  // namespace mpirr::rr
