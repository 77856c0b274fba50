#include "debugger/travel/nan_search.h"

#include <boost/algorithm/hex.hpp>
#include <csignal>

#include "base/error.h"

namespace mpirr::debugger {
namespace {

// Each costs four stops, and comparing a NaN is one too.
constexpr size_t kMostInvalidOperations = 20'000;

// In Registers.
constexpr size_t kFirstXmm = 276;
constexpr size_t kMxcsr = 532;
constexpr uint32_t kInvalidIsMasked = 1 << 7;

// What the CPU makes. A tag goes below the quiet bit, where it survives a change of precision.
constexpr uint64_t kDoubleNan = 0xfff8'0000'0000'0000;
constexpr uint32_t kFloatNan = 0xffc0'0000;
constexpr int kTagShift = 29;
constexpr uint64_t kTagMask = (1 << 22) - 1;

class RawRegisters {
 public:
  RawRegisters(Machine& machine, ThreadId thread)
      : machine_(&machine), thread_(thread), bytes_(boost::algorithm::unhex(machine.registers(thread).hex)) {}

  template <typename Value>
  [[nodiscard]] Value get(size_t offset) const {
    Value value{};
    bytes_.copy(reinterpret_cast<char*>(&value), sizeof value, offset);
    return value;
  }
  template <typename Value>
  void set(size_t offset, Value value) {
    bytes_.replace(offset, sizeof value, reinterpret_cast<const char*>(&value), sizeof value);
  }
  void store(bool traps) {
    set(kMxcsr, (get<uint32_t>(kMxcsr) & ~kInvalidIsMasked) | (traps ? 0 : kInvalidIsMasked));
    if (machine_->answer(thread_, "G" + boost::algorithm::hex_lower(bytes_)) != "OK")
      throw Error("cannot set the registers of the replay");
  }

 private:
  Machine* machine_;
  ThreadId thread_;
  std::string bytes_;
};

class NanProbe {
 public:
  NanProbe(TrapRunner& runner, CheckpointSeeker& seeker, uint64_t from_call) : runner_(&runner) {
    seeker.go({from_call});
    seeker.spoil();
    set_traps(true);
    shown_at_ = runner.image().symbol("libmpirr_journal", "mpirr_first_nan");
  }

  void set_traps(bool traps) {
    for (const ThreadId thread : runner_->machine().threads()) RawRegisters(runner_->machine(), thread).store(traps);
    traps_ = traps;
  }

  // Runs the next invalid operation, and tags what it makes. Nothing if a NaN is sent first, or the rank ends.
  std::optional<NanOrigin> pass_next(uint64_t tag) {
    for (;;) {
      Tallies tallies{
          {Trap::watch({shown_at_, sizeof(uint64_t)})}, {{.kind = Trap::Kind::Signal}}, {{.kind = Trap::Kind::End}}};
      const Stop stop = runner_->run(tallies);
      if (stop.kind == Stop::Kind::Paused) throw Error("interrupted");
      if (stop.kind != Stop::Kind::Signal) return std::nullopt;
      if (stop.signal != SIGFPE || !traps_) continue;
      const NanOrigin origin{runner_->progress().call, Trap::code(runner_->registers().pc(), stop.thread)};
      RawRegisters before(runner_->machine(), stop.thread);
      before.store(false);
      tallies = {{Trap::step(stop.thread)}, {{.kind = Trap::Kind::Signal}}, {{.kind = Trap::Kind::End}}};
      if (runner_->run(tallies, {.drops_signal = true}).kind != Stop::Kind::Trap)
        return std::nullopt;  // The program's own.
      RawRegisters after(runner_->machine(), stop.thread);
      tag_lanes<uint64_t>(before, after, kDoubleNan, tag << kTagShift);
      tag_lanes<uint32_t>(before, after, kFloatNan, tag);
      after.store(true);
      return origin;
    }
  }

  // As a double, or 0.
  [[nodiscard]] uint64_t sent_nan() const { return runner_->machine().read_value(shown_at_); }

 private:
  template <typename Lane>
  static void tag_lanes(const RawRegisters& before, RawRegisters& after, Lane nan, Lane tag) {
    for (size_t at = kFirstXmm; at < kMxcsr; at += sizeof nan) {
      if (after.get<Lane>(at) == nan && before.get<Lane>(at) != nan) after.set<Lane>(at, nan | tag);
    }
  }

  TrapRunner* runner_;
  Address shown_at_ = 0;
  bool traps_ = false;
};

}  // namespace

NanOrigin run_past_nan_origin(TrapRunner& runner, CheckpointSeeker& seeker) {
  std::vector<NanOrigin> all;
  NanProbe tagging(runner, seeker, seeker.start().call + 1);
  while (const std::optional<NanOrigin> next = tagging.pass_next(all.size() + 1)) {
    all.push_back(*next);
    if (all.size() == kMostInvalidOperations) tagging.set_traps(false);
  }
  const uint64_t sent = tagging.sent_nan();
  const uint64_t sent_by = sent != 0 ? runner.progress().call : 0;
  if (all.empty()) {
    throw Error(
        "no instruction of this rank makes a NaN after MPI_Init{}",
        sent == 0 ? "" : fmt::format("; the one that its call {} sends was received, read, or set before", sent_by));
  }
  // One in the upper half of a wide register has no tag.
  const uint64_t tag = sent >> kTagShift & kTagMask;
  const bool is_certain = tag != 0 && tag <= all.size();
  const auto first_since = [&](uint64_t call) { return std::ranges::find(all, call, &NanOrigin::call); };
  const auto chosen = is_certain ? all.begin() + static_cast<ptrdiff_t>(tag - 1) : all.begin();

  NanProbe counting(runner, seeker, chosen->call);
  for (auto next = first_since(chosen->call); next <= chosen; ++next) {
    const std::optional<NanOrigin> again = counting.pass_next(0);
    if (!again || again->instruction != next->instruction)
      throw Error("the rank's threads did not make their NaNs in the same order again");
  }
  counting.set_traps(false);
  return {chosen->call, chosen->instruction, sent_by, is_certain};
}

}  // namespace mpirr::debugger
