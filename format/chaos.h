// What `record --chaos` and `hunt` may do to a rank. Each thing is a *twist*: a choice that MPI or the scheduler is
// free to make, and seldom does. Twists come from a seed or from a script, and the journal lists those that were made
// in the script's terms, so that a run can be made again with fewer of them.
//
// The shim inside rr uses this too, so it needs nothing linked.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace mpirr::format {

// In a rank's directory: Chaos::encode().
inline constexpr std::string_view kChaosName = "chaos";

constexpr uint64_t roll(uint64_t state) {
  state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9;
  state = (state ^ state >> 27) * 0x94d049bb133111eb;
  return state ^ state >> 31;
}
// A number that looks random, and depends on nothing but the arguments.
constexpr uint64_t roll(uint64_t state, auto next, auto... more) {
  return roll(roll(state + 0x9e3779b97f4a7c15) ^ static_cast<uint64_t>(next), more...);
}

// The same in every run, since modules are loaded at whole pages. Places that share one are twisted together.
using TwistSite = uint16_t;
constexpr TwistSite twist_site(std::string_view function, uint64_t address = 0) {
  uint64_t state = address % 4096;
  for (const char letter : function) state = state * 4099 + letter;
  return static_cast<TwistSite>(roll(state));
}

// Its bytes are part of the journal's format.
struct Twist {
  enum class Kind : uint8_t {
    kMatch,         // A wildcard takes the message of the source `value`.
    kCompletion,    // MPI_Waitany or its kin completes the `value`-th of its pending requests.
    kFailedPoll,    // A poll finds nothing `value` times.
    kUnbuffered,    // A standard send waits for its receive.
    kLateSend,      // MPI_Isend reads its buffer only as a later call begins.
    kEarlyReceive,  // MPI_Irecv returns with its buffer filled.
    kSynchronized,  // A collective waits for all members. Its site is its name's, and all ranks must have it.
    kPauseBefore,
    kPauseAfter,
    kSwitch,  // Under rr: other threads run before this instruction.
  };
  static constexpr size_t kKinds = 10;
  enum class Span : uint8_t { kOnce, kAlways, kAsSeeded };  // The last two are from `turn` on.
  static constexpr int kEveryRank = -1;
  static constexpr int kOpen = -1;

  [[nodiscard]] auto place() const { return std::tie(kind, site, turn); }
  bool operator==(const Twist&) const = default;

  Kind kind = Kind::kMatch;
  Span span = Span::kOnce;
  TwistSite site = 0;
  int32_t rank = 0;
  uint64_t turn = 0;  // How many calls at the site came before, failed polls aside.
  int32_t value = kOpen;
  uint32_t wait_us = 0;  // How long it may take. With Span::kAsSeeded, the rank decides.
};
static_assert(sizeof(Twist) == 24);

struct ChaosSettings {
  uint64_t seed = 0;
  uint64_t scale_us = 100'000;  // About how long the job takes by itself, or at least.
  int32_t rank = 0;
  int32_t size = 1;
  bool is_scripted = false;
  bool has_all_ranks = true;
};

struct Chaos : ChaosSettings {
  [[nodiscard]] std::string encode() const {
    std::string bytes(reinterpret_cast<const char*>(static_cast<const ChaosSettings*>(this)), sizeof(ChaosSettings));
    return bytes.append(reinterpret_cast<const char*>(script.data()), script.size() * sizeof(Twist));
  }

  static std::optional<Chaos> decode(std::string_view bytes) {
    if (bytes.size() < sizeof(ChaosSettings) || (bytes.size() - sizeof(ChaosSettings)) % sizeof(Twist) != 0)
      return std::nullopt;
    ChaosSettings settings;
    std::memcpy(&settings, bytes.data(), sizeof settings);
    bytes.remove_prefix(sizeof settings);
    Chaos chaos{settings, std::vector<Twist>(bytes.size() / sizeof(Twist))};
    std::ranges::copy(bytes, reinterpret_cast<char*>(chaos.script.data()));
    return chaos;
  }

  void narrow_to(int own_rank, int job_size) {
    std::tie(rank, size) = std::pair(own_rank, job_size);
    std::erase_if(script, [&](const Twist& twist) { return twist.rank != rank && twist.rank != Twist::kEveryRank; });
    std::ranges::sort(script, {}, &Twist::place);
  }

  // Whether any twist of the kind may come. This and the next need narrow_to().
  [[nodiscard]] bool has(Twist::Kind kind) const {
    return is_scripted ? std::ranges::count(script, kind, &Twist::kind) != 0 : share_of_sites(kind) != 0;
  }

  [[nodiscard]] std::optional<Twist> draw(Twist::Kind kind, TwistSite site, uint64_t turn) const {
    Twist twist{kind, Twist::Span::kAsSeeded, site, rank, turn};
    if (is_scripted) {
      const auto after = std::ranges::upper_bound(script, twist.place(), {}, &Twist::place);
      if (after == script.begin() || after[-1].kind != kind || after[-1].site != site) return std::nullopt;
      twist = after[-1];
      if (std::exchange(twist.turn, turn) != turn && twist.span == Twist::Span::kOnce) return std::nullopt;
    }
    return twist.span != Twist::Span::kAsSeeded || is_seeded(twist) ? std::optional(twist) : std::nullopt;
  }

  // One of `options`, the same for this seed and these reasons.
  template <typename Value, size_t kCount>
  [[nodiscard]] Value pick(const std::array<Value, kCount>& options, auto... reasons) const {
    return options[roll(seed, reasons...) % kCount];
  }

  std::vector<Twist> script;

 private:
  // Rank 0 often has a part of its own.
  [[nodiscard]] bool is_slow_rank() const {
    return rank == (size == 1 || seed % 3 == 0 ? 0 : 1 + static_cast<int>((seed - seed / 3) % (size - 1)));
  }

  // In 64ths.
  [[nodiscard]] unsigned share_of_sites(Twist::Kind kind) const {
    using enum Twist::Kind;
    if (kind == kPauseBefore || kind == kPauseAfter) return is_slow_rank() ? pick(std::array{8, 32, 64, 64}, kind) : 0;
    if (kind == kSwitch) return pick(std::array{2, 16, 32, 64, 64}, kind);
    if (kind == kSynchronized && !has_all_ranks) return 0;
    // These two hide races as well as show deadlocks.
    if (kind == kUnbuffered || kind == kSynchronized) return pick(std::array{0, 0, 32, 64}, kind);
    return pick(std::array{0, 32, 64, 64}, kind);
  }

  [[nodiscard]] bool is_seeded(const Twist& twist) const {
    using enum Twist::Kind;
    const Twist::Kind kind = twist.kind;
    const uint64_t of_site = roll(seed, kind, twist.site, kind == kSynchronized ? 0 : rank);
    if (of_site % 64 >= share_of_sites(kind)) return false;
    const uint64_t of_turn = roll(of_site, twist.turn);
    // What these cost cannot be measured, and so they grow rarer as a site repeats.
    if (kind == kUnbuffered || kind == kSynchronized || kind == kLateSend) return of_turn % (twist.turn + 4) < 4;
    if (kind == kSwitch || of_site / 64 % 3 == 0) return of_turn % (twist.turn + 2) < 2;
    return of_turn % 8 < (of_site / 64 % 3 == 1 ? 7 : 4);
  }
};

// The time that twists may take: so much at first, and later a share of all that has passed.
class Allowance {
 public:
  Allowance(uint64_t least_us, double share) : least_us_(least_us), share_(share) {}

  [[nodiscard]] uint64_t whole_us(uint64_t now_us) const {
    return std::max(least_us_, static_cast<uint64_t>(share_ * static_cast<double>(now_us)));
  }
  [[nodiscard]] uint64_t left_us(uint64_t now_us) const {
    return whole_us(now_us) - std::min(whole_us(now_us), spent_us_.load());
  }
  void spend(uint64_t time_us) { spent_us_ += time_us; }

 private:
  uint64_t least_us_;
  double share_;
  std::atomic<uint64_t> spent_us_ = 0;
};

}  // namespace mpirr::format
