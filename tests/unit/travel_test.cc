// Going forwards and backwards, against a run of which every step is known.
#include <gmock/gmock.h>

#include "base/error.h"
#include "debugger/travel/replay_cursor.h"
#include "tests/unit/fake_machine.h"
#include "tests/unit/property.h"

namespace mpirr::debugger {
namespace {

enum class Order {
  Continue,
  Step,
  ReverseContinue,
  ReverseStep,
  GoToCall,
  GoToStart,
  GoToEnd,
  Break,
  Watch,
  Delete,
  Print
};

struct Arrival {
  uint64_t tick = 0;
  MoveResult::Kind kind = MoveResult::Kind::Trap;
  std::optional<Watch> watch;
};

// A user who knows from the run where each order must lead.
class Traveller {
 public:
  Traveller(const FakeRun& run, const FakeHabits& habits)
      : run_(run), habits_(habits), cursor_(std::make_unique<FakeMachine>(run, habits, console_), 0, console_) {}

  // Ctrl-C comes after the time of `patience` instructions.
  void obey(Order order, size_t choice, std::optional<int> patience) {
    RC_LOG() << fmt::format("at tick {}: order {}, {}, patience {}\n", tick_, static_cast<int>(order), choice,
                            patience.value_or(-1));
    console_.interrupt_at = patience ? console_.time + *patience * habits_.per_instruction : Clock::time_point::max();
    const bool was_lost = cursor_.is_lost();
    try {
      carry_out(order, choice);
    } catch (const Error& error) {
      RC_LOG() << error.what() << '\n';
      const bool is_jump = order >= Order::GoToCall && order <= Order::GoToEnd;
      RC_ASSERT(console_.is_interrupted() || (was_lost && !is_jump));
      // Only the place of an interrupt has no name to find it by.
      RC_ASSERT(!cursor_.is_lost() || is_at_interrupt_);
    }
    RC_ASSERT(shown_tick() == tick_);
  }

 private:
  void carry_out(Order order, size_t choice) {
    const size_t call = 1 + choice % std::max<size_t>(run_.calls.size() - 1, 1);
    switch (order) {
      case Order::Continue: return go_forward(false);
      case Order::Step:
        for (size_t left = 1 + choice % 4; left > 0 && !console_.is_interrupted(); --left) go_forward(true);
        return;
      case Order::ReverseContinue: return expect(previous_stop(), cursor_.backward(breakpoints_, std::nullopt));
      case Order::ReverseStep:
        for (size_t left = 1 + choice % 12; left > 0; --left)
          expect(previous_step(), cursor_.backward(breakpoints_, FakeMachine::kThread));
        return;
      case Order::GoToCall:
        if (call < run_.calls.size()) expect({2 * run_.calls[call], MoveResult::Kind::Moved}, cursor_.go_to_call(call));
        return;
      case Order::GoToStart: return expect({0, MoveResult::Kind::Moved}, cursor_.go_to_start());
      case Order::GoToEnd: return expect_forward({last_tick(), MoveResult::Kind::End}, cursor_.go_to_end(), 0);
      case Order::Break: breakpoints_.code[run_.steps[choice % run_.steps.size()].pc]; return;
      case Order::Watch: {
        const size_t variable = choice % FakeRun::kVariableCount;
        breakpoints_.watches.insert({FakeRun::kVariables + 8 * variable, 8, variable == 2});
        if (breakpoints_.watches.size() > 2) breakpoints_.watches.erase(breakpoints_.watches.begin());
        return;
      }
      case Order::Delete:
        breakpoints_ = {.passed_signals = choice % 2 == 0 ? std::set{SIGUSR1} : std::set<int>()};
        return;
      case Order::Print: return print();
    }
  }

  void go_forward(bool is_step) {
    const std::optional<ThreadId> step = is_step ? std::optional(FakeMachine::kThread) : std::nullopt;
    expect_forward(next_stop(is_step), cursor_.forward(breakpoints_, step), tick_);
  }

  void expect_forward(const Arrival& wanted, const MoveResult& result, uint64_t earliest) {
    if (result.kind != MoveResult::Kind::Interrupted) return expect(wanted, result);
    RC_ASSERT(console_.is_interrupted());
    RC_ASSERT(shown_tick() >= earliest && shown_tick() <= wanted.tick);
    tick_ = shown_tick();
    is_at_interrupt_ = true;
  }

  void expect(const Arrival& wanted, const MoveResult& result) {
    // Before a step back, the signal of that step may have come or not.
    RC_ASSERT(shown_tick() / 2 == wanted.tick / 2);
    RC_ASSERT(static_cast<int>(result.kind) == static_cast<int>(wanted.kind));
    RC_ASSERT(result.watch.value_or(Watch{}).address == wanted.watch.value_or(Watch{}).address);
    tick_ = shown_tick();
  }

  void print() {
    const std::string bytes = cursor_.read(FakeMachine::kTickWord, sizeof tick_);
    if (bytes.empty()) return RC_ASSERT(cursor_.is_lost());
    uint64_t tick = 0;
    memcpy(&tick, bytes.data(), sizeof tick);
    RC_ASSERT(tick / 2 == tick_ / 2);
    tick_ = tick;
  }

  uint64_t shown_tick() { return cursor_.registers(FakeMachine::kThread).word(FakeMachine::kTickRegister); }
  uint64_t last_tick() const { return 2 * run_.steps.size() - 1; }

  std::optional<Watch> watch_fired_by(size_t index) const {
    const FakeRun::Step& step = run_.steps[index];
    for (const Watch& watch : breakpoints_.watches) {
      if (watch.address == step.touched && (watch.reads || step.changes)) return watch;
    }
    return std::nullopt;
  }

  Arrival next_stop(bool is_step) const {
    for (size_t index = tick_ / 2; index + 1 < run_.steps.size(); ++index) {
      if (run_.steps[index].has_signal && 2 * index >= tick_ && breakpoints_.passed_signals.empty())
        return {2 * index + 1, MoveResult::Kind::Signal};
      const std::optional<Watch> watch = watch_fired_by(index);
      if (is_step || watch || breakpoints_.code.contains(run_.steps[index + 1].pc))
        return {2 * index + 2, MoveResult::Kind::Trap, watch};
    }
    return {last_tick(), MoveResult::Kind::End};
  }

  // The start is no hit of a breakpoint there.
  Arrival previous_stop() const {
    for (size_t index = (tick_ + 1) / 2; index-- > 0;) {
      const std::optional<Watch> watch = index < tick_ / 2 ? watch_fired_by(index) : std::nullopt;
      if (watch || (index > 0 && breakpoints_.code.contains(run_.steps[index].pc)))
        return {2 * index, MoveResult::Kind::Trap, watch};
    }
    return {0, MoveResult::Kind::Start};
  }

  Arrival previous_step() const {
    if (tick_ / 2 == 0) return {0, MoveResult::Kind::Start};
    return {tick_ / 2 * 2 - 2, MoveResult::Kind::Trap, watch_fired_by(tick_ / 2 - 1)};
  }

  const FakeRun& run_;
  FakeHabits habits_;
  FakeConsole console_;
  ReplayCursor cursor_;
  Breakpoints breakpoints_;
  uint64_t tick_ = 0;
  bool is_at_interrupt_ = false;
};

template <typename Value>
Value pick_any(std::vector<Value> values) {
  return *rc::gen::elementOf(std::move(values));
}

uint32_t pick_number() { return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<uint32_t>(0, 1 << 20)); }

struct Journey {
  size_t longest_loop = 20;
  unsigned failures_in_100 = 0;
  bool has_interrupts = false;
};

void travel(const Journey& journey) {
  const FakeRun run(pick_number(), journey.longest_loop);
  const FakeHabits habits{.seed = pick_number(),
                          .is_rr = pick_any<int>({0, 1}) != 0,
                          .has_counters = journey.longest_loop > 1000 || pick_any<int>({0, 1}) != 0,
                          .failures_in_100 = journey.failures_in_100,
                          .per_instruction = std::chrono::microseconds(pick_any<int>({1, 40, 3000}))};
  Traveller traveller(run, habits);
  using enum Order;
  const std::vector orders{Continue, Continue, Step,      ReverseContinue, ReverseContinue, ReverseStep, ReverseStep,
                           GoToCall, GoToCall, GoToStart, GoToEnd,         Break,           Break,       Watch,
                           Delete,   Print,    Print};
  const auto number = rc::gen::resize(rc::kNominalSize, rc::gen::inRange<uint32_t>(0, 1 << 20));
  const auto wishes = *rc::gen::resize(40, rc::gen::container<std::vector<std::array<uint32_t, 3>>>(
                                               rc::gen::container<std::array<uint32_t, 3>>(number)));
  for (const auto& [order, choice, patience] : wishes) {
    const bool is_interrupted = journey.has_interrupts && patience % 3 == 1;
    traveller.obey(orders[order % orders.size()], choice,
                   is_interrupted ? std::optional<int>(patience % (4U << patience / 3 % 10)) : std::nullopt);
  }
  traveller.obey(Print, 0, std::nullopt);
}

TEST(Travel, EveryMoveEndsWhereTheRunSays) {
  expect_property(150, [] { travel({}); });
}

TEST(Travel, TellsTheRoundsOfLongLoopsApart) {
  expect_property(60, [] { travel({.longest_loop = 600}); });
  expect_property(4, [] { travel({.longest_loop = 50000}); });
}

TEST(Travel, AnInterruptedMoveShowsNoOtherMoment) {
  expect_property(200, [] { travel({.longest_loop = 100, .has_interrupts = true}); });
}

TEST(Travel, FailedCopiesCostOnlyTime) {
  expect_property(150, [] { travel({.longest_loop = 100, .failures_in_100 = 40, .has_interrupts = true}); });
}

}  // namespace
}  // namespace mpirr::debugger
