#include "journal/chaos/twists.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "format/journal_encoding.h"
#include "journal/core/clock.h"
#include "journal/core/runtime.h"

namespace mpirr::journal::chaos {
namespace {

// Programs have time limits of their own.
constexpr uint64_t kLongestSeededWaitUs = 1'000'000;
// Of one kind at one site. The next stands for all the rest.
constexpr uint8_t kMostListed = 12;

struct SiteState {
  std::atomic<uint64_t> turns;
  std::array<std::atomic<uint8_t>, Twist::kKinds> listed;
};

// One rank pauses, but all may wait for rivals, and one after the other. Together they may about double a job's time.
struct Ledger {
  explicit Ledger(const format::Chaos& chaos)
      : pauses(chaos.scale_us * 6 / 10, 0.3),
        rivals(chaos.scale_us * 4 / 10 / (chaos.rank == 0 ? 1 : (chaos.size + 1) / 2),
               0.1 / (chaos.rank == 0 ? 1 : chaos.size)),
        scripted(chaos.scale_us * 3 / 2, 0) {}

  format::Allowance& allowance_for(const Twist& twist) {
    if (twist.span != Twist::Span::kAsSeeded) return scripted;
    return twist.kind == Twist::Kind::kPauseBefore || twist.kind == Twist::Kind::kPauseAfter ? pauses : rivals;
  }

  format::Allowance pauses;
  format::Allowance rivals;
  format::Allowance scripted;
  std::array<SiteState, UINT16_MAX + 1> sites{};
};

constinit Ledger* ledger = nullptr;

}  // namespace

constinit const format::Chaos* orders = nullptr;

void read_orders(const std::string& rank_directory) {
  const std::string path = fmt::format("{}/{}", rank_directory, format::kChaosName);
  auto chaos = format::Chaos::decode(read_to_end(Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC)).get()));
  if (!chaos) throw Error("{} cannot be read", path);
  ledger = new Ledger(*chaos);
  orders = new format::Chaos(std::move(*chaos));
}

uint64_t turn_at(TwistSite site) { return ledger->sites[site].turns; }
void end_turn_at(TwistSite site) { ++ledger->sites[site].turns; }

uint64_t now_us() { return now_ns() / 1000; }

std::optional<uint32_t> patience_for(const Twist& twist) {
  const format::Allowance& allowance = ledger->allowance_for(twist);
  const uint64_t now = now_us();
  const uint64_t left = allowance.left_us(now);
  if (twist.span != Twist::Span::kAsSeeded) return std::min<uint64_t>(twist.wait_us, left);
  const uint64_t wanted = std::min(allowance.whole_us(now), kLongestSeededWaitUs) >>
                          orders->pick(std::array{0, 1, 1, 1, 2, 2, 5, 9}, twist.kind, twist.site, twist.rank);
  // Many short waits would be of no use where a long one is needed, so time is saved up.
  return wanted <= 2 * left ? std::optional<uint32_t>(std::min(wanted, left)) : std::nullopt;
}

void charge(const Twist& twist, uint64_t time_us) { ledger->allowance_for(twist).spend(time_us); }

void nap(uint64_t time_us) {
  timespec left{static_cast<time_t>(time_us / 1'000'000), static_cast<long>(time_us % 1'000'000 * 1000)};
  while (syscall(SYS_nanosleep, &left, &left) != 0 && errno == EINTR) continue;
}

void note(Twist twist, std::string_view subject, std::string_view detail, const void* site, const uintptr_t* stack) {
  // These have no turns that a script could name.
  const bool is_all_or_none = twist.kind == Twist::Kind::kSynchronized || twist.kind == Twist::Kind::kSwitch;
  const uint8_t most = is_all_or_none || twist.span == Twist::Span::kAlways ? 0 : kMostListed;
  std::atomic<uint8_t>& listed = ledger->sites[twist.site].listed[static_cast<size_t>(twist.kind)];
  // One that a script names by its turn stands for no other, and the last of many may be the one that matters.
  if (twist.span != Twist::Span::kOnce) {
    if (listed > most) return;
    if (listed++ < most) twist.span = Twist::Span::kOnce;
  }
  if (is_all_or_none) twist.turn = 0;
  if (twist.kind == Twist::Kind::kSynchronized) twist.rank = Twist::kEveryRank;
  remark(format::Remark::Kind::kTwist, orders->seed,
         fmt::format("{}{}{}{}", format::as_text(format::bytes_of(twist)), subject, '\0', detail), site, stack);
}

void pause_if_due(Twist::Kind kind, TwistSite site, uint64_t turn, std::string_view subject) {
  std::optional<Twist> twist = orders->draw(kind, site, turn);
  const uint32_t length = twist ? patience_for(*twist).value_or(0) : 0;
  if (length == 0) return;
  twist->wait_us = length;
  note(*twist, subject);
  const uint64_t start = now_us();
  nap(length);
  charge(*twist, now_us() - start);
}

}  // namespace mpirr::journal::chaos
