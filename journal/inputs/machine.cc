// What the machine is called and what it has, and its sources of randomness.
#include <sched.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "journal/core/crossing.h"
#include "journal/core/input.h"

namespace mpirr::journal {

MPIRR_ENTRY(int, gethostname, (char* name, size_t size)) {
  return take_input(
      {InputKind::kMachine, "gethostname", {}, size}, name, size, [&] { return MPIRR_NEXT(gethostname)(name, size); },
      [&](int) { return std::min(strnlen(name, size) + 1, size); });
}

MPIRR_ENTRY(int, __gethostname_chk, (char* name, size_t size, size_t capacity)) {
  return size <= capacity ? mpirr_gethostname(name, size) : MPIRR_NEXT(__gethostname_chk)(name, size, capacity);
}

MPIRR_ENTRY(long, gethostid, ()) { return take_input({InputKind::kMachine, "gethostid"}, MPIRR_NEXT(gethostid)); }

MPIRR_ENTRY(int, uname, (utsname * names)) {
  return take_input({InputKind::kMachine, "uname"}, names, [&] { return MPIRR_NEXT(uname)(names); });
}

MPIRR_ENTRY(int, sysinfo, (struct sysinfo * facts)) {
  return take_input({InputKind::kMachine, "sysinfo"}, facts, [&] { return MPIRR_NEXT(sysinfo)(facts); });
}

MPIRR_ENTRY(long, sysconf, (int name)) {
  const auto ask = [&] { return MPIRR_NEXT(sysconf)(name); };
  const bool varies = name == _SC_NPROCESSORS_CONF || name == _SC_NPROCESSORS_ONLN || name == _SC_PHYS_PAGES ||
                      name == _SC_AVPHYS_PAGES;
  return varies ? take_input({InputKind::kMachine, "sysconf", {}, static_cast<uint64_t>(name)}, ask) : ask();
}

MPIRR_ENTRY(int, get_nprocs, ()) { return take_input({InputKind::kMachine, "get_nprocs"}, MPIRR_NEXT(get_nprocs)); }

MPIRR_ENTRY(int, sched_getcpu, ()) {
  return take_input({InputKind::kMachine, "sched_getcpu"}, MPIRR_NEXT(sched_getcpu));
}

MPIRR_ENTRY(int, getloadavg, (double* loads, int count)) {
  return take_input(
      {InputKind::kMachine, "getloadavg"}, loads, static_cast<size_t>(std::max(count, 0)) * sizeof *loads,
      [&] { return MPIRR_NEXT(getloadavg)(loads, count); }, [](int got) { return got * sizeof(double); });
}

// glibc has its `struct mallinfo2` only from 2.33.
struct HeapUsage {
  std::array<size_t, 10> fields;
};

// The heap also holds the MPI library's memory, which a singleton needs less of.
MPIRR_ENTRY(HeapUsage, mallinfo2, ()) {
  HeapUsage usage{};
  take_input({InputKind::kUsage, "mallinfo2"}, &usage, [&] {
    usage = MPIRR_NEXT(mallinfo2)();
    return 0;
  });
  return usage;
}

MPIRR_ENTRY(ssize_t, getrandom, (void* out, size_t size, unsigned flags)) {
  return take_bytes({InputKind::kRandom, "getrandom", {}, size}, out, size,
                    [&] { return MPIRR_NEXT(getrandom)(out, size, flags); });
}

MPIRR_ENTRY(int, getentropy, (void* out, size_t size)) {
  return take_input(
      {InputKind::kRandom, "getentropy", {}, size}, out, size, [&] { return MPIRR_NEXT(getentropy)(out, size); },
      [&](int) { return size; });
}

MPIRR_ENTRY(uint32_t, arc4random, ()) { return take_input({InputKind::kRandom, "arc4random"}, MPIRR_NEXT(arc4random)); }

MPIRR_ENTRY(uint32_t, arc4random_uniform, (uint32_t bound)) {
  return take_input({InputKind::kRandom, "arc4random_uniform", {}, bound},
                    [&] { return MPIRR_NEXT(arc4random_uniform)(bound); });
}

MPIRR_ENTRY(void, arc4random_buf, (void* out, size_t size)) {
  take_bytes({InputKind::kRandom, "arc4random_buf", {}, size}, out, size, [&] {
    MPIRR_NEXT(arc4random_buf)(out, size);
    return size;
  });
}

// std::random_device::_M_getval, which uses RDSEED or RDRAND where the CPU has them.
MPIRR_ENTRY(unsigned, _ZNSt13random_device9_M_getvalEv, (void* device)) {
  return take_input({InputKind::kRandom, "std::random_device"}, [&] {
    const OutsideProgram outside;  // It may read /dev/urandom.
    const auto next = MPIRR_NEXT(_ZNSt13random_device9_M_getvalEv);
    // There is none when only a plug-in has loaded libstdc++, privately.
    unsigned value = 0;
    if (next == nullptr) mpirr_getentropy(&value, sizeof value);
    return next != nullptr ? next(device) : value;
  });
}

}  // namespace mpirr::journal
