// A machine that plays a FakeRun, as badly as a real one may: it pauses anywhere, its counters are late, and its copies
// fail. Time passes only as it runs, so every case repeats.
#pragma once

#include <algorithm>
#include <csignal>

#include "debugger/protocol/packets.h"
#include "tests/unit/fake_run.h"

namespace mpirr::debugger {

struct FakeConsole final : Console {
  void output(int /*stream*/, std::string_view /*bytes*/) override {}
  bool is_interrupted() override { return time >= interrupt_at; }
  Clock::time_point now() override { return time; }

  Clock::time_point time, interrupt_at = Clock::time_point::max();
};

struct FakeHabits {
  uint32_t seed = 0;
  bool is_rr = false;
  bool has_counters = false;
  unsigned failures_in_100 = 0;  // Of taking a copy, and of using one.
  std::chrono::microseconds per_instruction{1};
};

class FakeMachine final : public Machine {
 public:
  static constexpr ThreadId kThread = 7;
  // Where the tests read the tick. The debugger compares neither.
  static constexpr size_t kTickRegister = Registers::kFsBase;
  static constexpr Address kTickWord = FakeRun::kEnd - 8;

  FakeMachine(const FakeRun& run, const FakeHabits& habits, FakeConsole& console)
      : run_(run), habits_(habits), console_(console), random_(habits.seed) {
    restart();
  }

  bool repeats_threads() const override { return habits_.is_rr; }
  bool can_reverse() const override { return false; }

  Stop run(const Resume& resume) override {
    console_.time += habits_.per_instruction;
    Stop stop{.thread = kThread};
    const auto stop_as = [&](Stop::Kind kind) {
      stop.kind = kind;
      return stop;
    };
    for (bool is_late = false;;) {
      const FakeRun::Step& step = run_.steps.at(rank_.tick / 2);
      const bool is_due = console_.is_interrupted() || console_.time >= resume.pause_at;
      if (is_late || random_() % (is_due ? 3 : 500) == 0) return stop_as(Stop::Kind::Paused);
      if (resume.breakpoints.contains(step.pc)) return stop;
      if (count_hit(step.pc)) {
        if (random_() % 2 == 0) return stop_as(Stop::Kind::Paused);
        is_late = true;
      }
      if (rank_.tick % 2 == 0 && (step.has_signal || &step == &run_.steps.back())) {
        ++rank_.tick;
        stop.signal = step.has_signal ? SIGUSR1 : 0;
        return stop_as(step.has_signal ? Stop::Kind::Signal : Stop::Kind::End);
      }
      execute(step);
      for (const Watch& watch : resume.watches) {
        // The CPU reports every write, and rr only those that change something.
        const bool fires = watch.reads || (habits_.is_rr ? step.changes : step.written.has_value());
        if (watch.address == step.touched && fires) stop.watched = watch.address;
      }
      if (resume.step || stop.watched) return stop;
    }
  }

  void restart() override { rank_ = {.memory = run_.memory}; }
  std::unique_ptr<Snapshot> snapshot() override { return fails() ? nullptr : std::make_unique<Rank>(rank_); }
  bool restore(const Snapshot& snapshot) override {
    rank_ = static_cast<const Rank&>(snapshot);
    return habits_.is_rr || !fails() || spoil();
  }
  bool set_aside() override {
    if (!habits_.is_rr && !fails()) aside_.emplace(rank_);
    return aside_.has_value();
  }
  bool take_back() override { return restore(std::exchange(aside_, std::nullopt).value()); }
  void drop_aside() override { aside_.reset(); }

  std::vector<ThreadId> threads() override { return {kThread}; }
  std::vector<Mapping> mappings() override {
    return {{.span = {FakeRun::kCode, FakeRun::kData}, .is_executable = true},
            {.span = {FakeRun::kData, FakeRun::kEnd}, .is_writable = true, .is_executable = true}};
  }

  std::unique_ptr<HitCounter> count_hits(ThreadId /*thread*/, Address address, uint64_t limit) override {
    return habits_.has_counters ? std::make_unique<Counter>(counters_, address, limit) : nullptr;
  }

  Registers registers(ThreadId /*thread*/) override {
    Registers registers{std::string(2 * (kTickRegister + 8), '0')};
    const auto set = [&](size_t offset, uint64_t value) {
      registers.hex.replace(2 * offset, 16, to_hex({reinterpret_cast<const char*>(&value), sizeof value}));
    };
    set(Registers::kRip, run_.steps.at(rank_.tick / 2).pc);
    set(Registers::kRsp, run_.steps.at(rank_.tick / 2).sp);
    set(Registers::kFlags, rank_.is_counted ? 1 << 16 : 0);
    set(kTickRegister, rank_.tick);
    return registers;
  }

  std::string read(Address address, size_t size) override {
    memcpy(&rank_.memory[kTickWord], &rank_.tick, sizeof rank_.tick);
    return address < FakeRun::kEnd ? rank_.memory.substr(address, size) : "";
  }

  fs::path executable() override { return "fake"; }

  std::string answer(ThreadId /*thread*/, std::string_view /*packet*/) override {
    const std::array<uint64_t, 6> vector{AT_ENTRY,          run_.entry, AT_PHDR,
                                         FakeRun::kHeaders, AT_PHNUM,   FakeRun::kSegmentCount};
    return transfer_reply({reinterpret_cast<const char*>(vector.data()), sizeof vector}, "0,1000");
  }

 private:
  struct State {
    uint64_t tick = 0;  // Twice the number of the step, and one more once its signal or the end has come.
    bool is_counted = false;
    std::string memory;
  };
  struct Rank : Snapshot, State {
    explicit Rank(const State& state) : State(state) {}
  };

  struct Counter : HitCounter {
    Counter(std::vector<Counter*>& open, Address at, uint64_t most) : all(open), address(at), limit(most) {
      all.push_back(this);
    }
    ~Counter() override { std::erase(all, this); }
    uint64_t count() const override { return hits; }

    std::vector<Counter*>& all;
    Address address;
    uint64_t limit, hits = 0;
  };

  bool fails() { return random_() % 100 < habits_.failures_in_100; }

  // Whoever uses the rank all the same sees it at a wrong tick.
  bool spoil() {
    rank_.tick = 2 * (random_() % run_.steps.size());
    return false;
  }

  // Returns whether a counter has reached its limit.
  bool count_hit(Address pc) {
    for (Counter* counter : counters_) {
      if (counter->address == pc && !std::exchange(rank_.is_counted, true)) return ++counter->hits == counter->limit;
    }
    return false;
  }

  void execute(const FakeRun::Step& step) {
    if (step.written) memcpy(&rank_.memory[step.touched], &*step.written, sizeof *step.written);
    rank_.tick = rank_.tick / 2 * 2 + 2;
    rank_.is_counted = false;
    console_.time += habits_.per_instruction;
  }

  const FakeRun& run_;
  FakeHabits habits_;
  FakeConsole& console_;
  std::mt19937 random_;
  State rank_;
  std::optional<Rank> aside_;
  std::vector<Counter*> counters_;
};

}  // namespace mpirr::debugger
