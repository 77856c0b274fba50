#include "debugger/retrace.h"

#include "base/error.h"

namespace mpirr::debugger {
namespace {

constexpr uint64_t kLongestRun = 48;  // Of steps that are taken again at once.
constexpr uint64_t kMostBlindSteps = 4096;
// After so many visits to one block, the kernel counts the rest.
constexpr int kManyVisits = 8;

class Retracer {
 public:
  Retracer(const Moment& target, const std::set<Watch>& watches, Driver& driver, Navigator& navigator)
      : target_(target),
        thread_(target.stop.thread),
        watched_{.watches = watches},
        driver_(driver),
        code_(driver.code()),
        navigator_(navigator) {}

  std::vector<Footstep> run() {
    Position whole = target_.position.value();
    if (whole.legs.empty()) whole = Position{whole.call - 1}.then(driver_.next_call());
    const Leg last = whole.legs.back();
    if (last.trap.kind == Trap::Kind::Step) {
      const uint64_t count = std::min(last.count, kLongestRun);
      navigator_.go(here_ = whole.back(count));
      while (trail_.size() < count) step();
    } else {
      goal_ = last.trap;
      here_ = whole.back();
      approach();
    }
    target_.verify(driver_);
    return std::move(trail_);
  }

 private:
  void approach() {
    const Address pc = target_.registers.pc();
    Address return_address = 0;
    target_.read(target_.registers.sp(), sizeof pc)
        .value_or("")
        .copy(reinterpret_cast<char*>(&return_address), sizeof pc);
    blocks_ = code_.blocks_before(pc, return_address);
    const std::set<Address> whole_function = code_.blocks_of(pc);
    const bool follows_call = code_.follows_call(pc);
    crosses_functions_ = follows_call || code_.is_entry(pc);
    for (uint64_t blind_steps = 0;; blind_steps = std::min(kMostBlindSteps, 4 * blind_steps + 16)) {
      navigator_.go(here_);
      if (follows_call || blind_steps > 0) note_function();
      if (attempt(blind_steps)) return;
      if (blind_steps > 0) blocks_.insert(whole_function.begin(), whole_function.end());
    }
  }

  // False if the rank ran into the goal. `here_` is then the last known position before it.
  bool attempt(uint64_t blind_steps) {
    for (bool is_in_block = false;;) {
      const Address pc = driver_.registers().pc();
      const bool is_our_thread = driver_.stop().thread == thread_;
      if (is_our_thread && (blocks_.contains(pc) || exits_.contains(pc))) {
        if (++visits_[pc] > kManyVisits) skip_to_last_visit(pc);
        is_in_block = true;
      }
      const bool is_at_door = pc == target_.registers.pc() && target_.stop.kind != Stop::Kind::Trap;
      if (blind_steps == 0 && !is_in_block && !is_at_door) {
        trail_.clear();
        Tallies tallies = lookout();
        navigator_.run_to_hit(tallies);
        if (tallies.back().fired) return false;
        navigator_.arrive(here_ = here_.then(Trap::code(driver_.registers().pc(), thread_)));
        continue;
      }
      blind_steps -= blind_steps > 0 ? 1 : 0;
      const Instruction instruction = code_.at(pc);
      if (step()) return true;
      if (instruction.flow == Instruction::Flow::Straight || !is_in_block) continue;
      const Address next = driver_.registers().pc();
      is_in_block = crosses_functions_ && instruction.flow != Instruction::Flow::Return && code_.is_stub(next);
      if (!is_in_block && crosses_functions_) note_function();
    }
  }

  // In a function that the target's frame has called, the way leads through one of its exits.
  void note_function() {
    const Registers& now = driver_.registers();
    const bool is_called = driver_.stop().thread == thread_ && now.sp() <= target_.registers.sp();
    const bool is_own_frame = now.sp() == target_.registers.sp() && code_.follows_call(target_.registers.pc());
    exits_ = is_called && !is_own_frame ? code_.exits_of(now.pc()) : std::set<Address>();
  }

  void skip_to_last_visit(Address pc) {
    Tallies tallies{{.trap = Trap::code(pc, thread_), .quiet = UINT64_MAX}, {goal_.value()}};
    navigator_.run_to_hit(tallies);
    navigator_.go(here_ = here_.then(tallies[0].trap, tallies[0].hits));
    trail_.clear();
    visits_[pc] = 0;
  }

  // The goal is last.
  Tallies lookout() const {
    Tallies tallies;
    for (const auto* addresses : {&blocks_, &exits_}) {
      for (const Address address : *addresses) tallies.push_back({Trap::code(address, thread_)});
    }
    if (goal_) tallies.push_back({*goal_});
    return tallies;
  }

  // Returns whether it reached the goal.
  bool step() {
    Footstep footstep{Moment(driver_, here_)};
    Tallies tallies = watched_.tallies();
    const size_t step_index = tallies.size();
    tallies.push_back({Trap::step(thread_)});
    for (const Tally& tally : lookout()) tallies.push_back(tally);
    const auto has_reached_goal = [&] { return goal_ && tallies.back().fired; };
    do {
      navigator_.run_to_hit(tallies);
      if (!footstep.watch) footstep.watch = watched_.fired_watch(tallies);
    } while (!tallies[step_index].fired && !has_reached_goal());
    trail_.push_back(std::move(footstep));
    here_ = here_.then(Trap::step(thread_));
    return has_reached_goal();
  }

  const Moment& target_;
  const ThreadId thread_;
  const Breakpoints watched_;
  Driver& driver_;
  Code& code_;
  Navigator& navigator_;
  std::optional<Trap> goal_;  // Its first hit after `here_` is the target.
  Position here_;
  std::set<Address> blocks_, exits_;
  bool crosses_functions_ = false;
  std::map<Address, int> visits_;
  std::vector<Footstep> trail_;
};

}  // namespace

std::vector<Footstep> retrace(const Moment& target, const std::set<Watch>& watches, Driver& driver,
                              Navigator& navigator) {
  if (target.position == navigator.start()) return {};
  std::vector<Footstep> trail = Retracer(target, watches, driver, navigator).run();
  // A signal, or the end, comes without an instruction having run.
  const Moment& last = trail.back().before;
  if (target.stop.kind == Stop::Kind::Trap || last.registers.pc() != target.registers.pc()) return trail;
  if (trail.size() == 1) return retrace(last, watches, driver, navigator);
  trail.pop_back();
  return trail;
}

}  // namespace mpirr::debugger
