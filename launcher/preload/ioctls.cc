// Requests that rr 5.6 to 5.9 get wrong, and that the stub's filter cannot or must not refuse.
#include <linux/ethtool.h>
#include <linux/fs.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include "base/interpose.h"

namespace {

// From lustre_user.h. Both write a file's layout to their argument, which their numbers deny. If they failed, ROMIO
// would be left with a stripe size of 0.
constexpr unsigned long kLustreSetStripe = _IOW('f', 154, long);
constexpr unsigned long kLustreGetStripe = _IOW('f', 155, long);

struct LustreLayout {
  uint32_t magic;
  uint32_t pattern_or_size;
  uint64_t object[2];  // NOLINT(*-avoid-c-arrays)
  uint32_t stripe_size;
  uint16_t stripe_count;
  uint16_t first_stripe;
};

size_t size_of(const LustreLayout& layout) {
  constexpr uint32_t kPlain = 0x0bd10bd0;
  constexpr uint32_t kComposite = 0x0bd60bd0;
  constexpr size_t kPoolName = 16;
  constexpr size_t kEachStripe = 24;
  if (layout.magic == kComposite) return layout.pattern_or_size;
  return sizeof layout + (layout.magic == kPlain ? 0 : kPoolName) + layout.stripe_count * kEachStripe;
}

// Copies the bytes onto themselves, by a system call whose output rr does record.
void show_to_rr(void* bytes, size_t size) {
  const mpirr::ErrnoKeeper keeper;
  const iovec range{bytes, size};
  process_vm_readv(getpid(), &range, 1, &range, 1, 0);
}

// rr aborts at a question about a network adapter that it does not know, such as ETHTOOL_GLINKSETTINGS.
bool is_known_question(const ifreq* request) {
  const void* question = request != nullptr ? request->ifr_data : nullptr;
  const uint32_t kind = question != nullptr ? *static_cast<const uint32_t*>(question) : 0;
  return kind == ETHTOOL_GSET || kind == ETHTOOL_GDRVINFO || kind == ETHTOOL_GLINK || kind == ETHTOOL_GPERMADDR;
}

}  // namespace

MPIRR_INTERPOSE(int, ioctl, (int fd, unsigned long request, void* argument)) {
  if (request == SIOCETHTOOL && !is_known_question(static_cast<ifreq*>(argument))) {
    errno = EOPNOTSUPP;
    return -1;
  }
  const int result = MPIRR_LIBC(ioctl)(fd, request, argument);
  if (result < 0) return result;
  if (request == FIGETBSZ || request == FIBMAP) show_to_rr(argument, sizeof(int));
  if (request == kLustreSetStripe || request == kLustreGetStripe) {
    show_to_rr(argument, sizeof(LustreLayout));
    show_to_rr(argument, size_of(*static_cast<LustreLayout*>(argument)));
  }
  return result;
}
