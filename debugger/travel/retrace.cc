#include "debugger/travel/retrace.h"

namespace mpirr::debugger {
namespace {

constexpr uint64_t kLongestRun = 48;  // Of steps that are taken again at once.
constexpr uint64_t kMostBlindSteps = 4096;
// After so many visits to one block, the kernel counts the rest.
constexpr int kManyVisits = 8;
constexpr size_t kSearchedStack = 2048, kOuterFrames = 4;

class Retracer {
 public:
  Retracer(const StopRecord& target, const std::set<Watch>& watches, TrapRunner& runner, CheckpointSeeker& seeker)
      : target_(target),
        thread_(target.stop.thread),
        watched_{.watches = watches},
        runner_(runner),
        flow_(runner.flow()),
        seeker_(seeker) {}

  std::vector<Footstep> run(uint64_t blind_steps) {
    Position whole = target_.position.value();
    if (whole.legs.empty()) whole = Position{whole.call - 1}.then(runner_.next_call());
    const Leg last = whole.legs.back();
    if (last.trap.kind == Trap::Kind::Step) {
      const uint64_t count = std::min(last.count, kLongestRun);
      seeker_.go(here_ = whole.back(count));
      while (trail_.size() < count) step();
    } else {
      goal_ = last.trap;
      here_ = whole.back();
      approach(blind_steps);
    }
    target_.verify(runner_);
    if (goal_ && target_.stop.kind == Stop::Kind::Trap && may_race(runner_, target_.progress))
      name_by_last_visit(whole.back());
    return std::move(trail_);
  }

 private:
  void approach(uint64_t blind_steps) {
    const Address pc = target_.registers.pc();
    Address return_address = 0;
    target_.read(target_.registers.sp(), sizeof pc)
        .value_or("")
        .copy(reinterpret_cast<char*>(&return_address), sizeof pc);
    blocks_ = flow_.blocks_before(pc, return_address);
    const std::set<Address>& whole_function = flow_.blocks_of(pc);
    const bool follows_call = flow_.follows_call(pc);
    crosses_functions_ = follows_call || flow_.is_entry(pc);
    for (int misses = 0;; ++misses, blind_steps = std::min(kMostBlindSteps, 4 * blind_steps + 16)) {
      seeker_.go(here_);
      const bool is_in_mpi = runner_.progress().inside != 0 && target_.progress.inside == 0;
      if ((follows_call && !is_in_mpi) || misses > 0) note_function();
      const bool is_in_that_call = runner_.machine().read_value(target_.registers.sp() - sizeof pc) == pc;
      if (follows_call && is_in_that_call && (is_in_mpi || misses > 0)) add_exits_of_outer_frames();
      if (attempt(blind_steps)) return;
      if (misses > 0) blocks_.insert(whole_function.begin(), whole_function.end());
    }
  }

  // The way out of a library, such as OpenMP's, may depend on the order of threads. Its last instruction does not.
  void name_by_last_visit(const Position& origin) {
    const Address pc = trail_.back().before.registers.pc();
    const Mapping* code = runner_.code_at(pc);
    if (code == nullptr || code->span.holds(target_.registers.pc())) return;
    seeker_.go(origin);
    Tallies tallies{{.trap = Trap::code(pc, thread_), .quiet = UINT64_MAX}, {goal_.value()}};
    seeker_.run_to_hit(tallies);
    trail_.erase(trail_.begin(), trail_.end() - 1);
    trail_.back().before.position = origin.then(tallies[0].trap, tallies[0].hits);
  }

  // False if the rank ran into the goal. `here_` is then the last known position before it.
  bool attempt(uint64_t blind_steps) {
    for (bool is_in_block = false;;) {
      const Address pc = runner_.registers().pc();
      const bool is_our_thread = runner_.stop().thread == thread_;
      if (is_our_thread && (blocks_.contains(pc) || exits_.contains(pc))) {
        if (++visits_[pc] > kManyVisits) skip_to_last_visit(pc);
        is_in_block = true;
      }
      const bool is_at_last_instruction = pc == target_.registers.pc() && target_.stop.kind != Stop::Kind::Trap;
      if (blind_steps == 0 && !is_in_block && !is_at_last_instruction) {
        trail_.clear();
        Tallies tallies = blocks_and_goal();
        seeker_.run_to_hit(tallies);
        if (tallies.back().fired) return false;
        seeker_.place(here_ = here_.then(Trap::code(runner_.registers().pc(), thread_)));
        continue;
      }
      blind_steps -= blind_steps > 0 ? 1 : 0;
      const Instruction instruction = flow_.at(pc);
      if (step()) return true;
      if (instruction.flow == Instruction::Flow::Straight || !is_in_block) continue;
      const Address next = runner_.registers().pc();
      // Code outside all functions is most likely one of rr's short stubs.
      const bool is_stub = flow_.blocks_of(next).empty()
                               ? trail_.size() < kLongestRun
                               : instruction.flow != Instruction::Flow::Return && flow_.is_stub(next);
      is_in_block = crosses_functions_ && is_stub;
      if (!is_in_block && crosses_functions_) note_function();
    }
  }

  // In a function that the target's frame has called, the way leads through one of its exits.
  void note_function() {
    const Registers& now = runner_.registers();
    const bool is_called = runner_.stop().thread == thread_ && now.sp() <= target_.registers.sp();
    const bool is_own_frame = now.sp() == target_.registers.sp() && flow_.follows_call(target_.registers.pc());
    exits_ = is_called && !is_own_frame ? flow_.exits_of(now.pc()) : std::set<Address>();
  }

  // The way out of a deep call is easily lost in rr's stubs and on its other stack. The words just below the target's
  // frame that look like return addresses name the outermost functions of that call.
  void add_exits_of_outer_frames() {
    const Address frame = target_.registers.sp();
    const std::string stack = runner_.machine().read(frame - kSearchedStack, kSearchedStack - sizeof(Address));
    for (size_t at = stack.size(), found = 0; at >= sizeof(Address) && found < kOuterFrames; at -= sizeof(Address)) {
      Address word = 0;
      stack.copy(reinterpret_cast<char*>(&word), sizeof word, at - sizeof word);
      if (runner_.code_at(word) == nullptr || !flow_.follows_call(word)) continue;
      blocks_.merge(flow_.exits_of(word));
      ++found;
    }
  }

  void skip_to_last_visit(Address pc) {
    Tallies tallies{{Trap::code(pc, thread_)}, {goal_.value()}};
    for (;;) {
      tallies[0].quiet = next_rest_in_count(tallies[0].hits);
      seeker_.run_to_hit(tallies);
      if (tallies[1].fired) break;
      seeker_.place(here_.then(tallies[0].trap, tallies[0].hits));
    }
    seeker_.go(here_ = here_.then(tallies[0].trap, tallies[0].hits));
    trail_.clear();
    visits_[pc] = 0;
  }

  // The goal is last.
  Tallies blocks_and_goal() const {
    Tallies tallies;
    for (const auto* addresses : {&blocks_, &exits_}) {
      for (const Address address : *addresses) tallies.push_back({Trap::code(address, thread_)});
    }
    if (goal_) tallies.push_back({*goal_});
    return tallies;
  }

  // Returns whether it reached the goal.
  bool step() {
    Footstep footstep{StopRecord(runner_, here_)};
    Tallies tallies = watched_.tallies();
    const size_t step_index = tallies.size();
    tallies.push_back({Trap::step(thread_)});
    for (const Tally& tally : blocks_and_goal()) tallies.push_back(tally);
    const auto has_reached_goal = [&] { return goal_ && tallies.back().fired; };
    do {
      seeker_.run_to_hit(tallies);
      if (!footstep.watch) footstep.watch = watched_.fired_watch(tallies);
    } while (!tallies[step_index].fired && !has_reached_goal());
    trail_.push_back(std::move(footstep));
    here_ = here_.then(Trap::step(thread_));
    return has_reached_goal();
  }

  const StopRecord& target_;
  const ThreadId thread_;
  const Breakpoints watched_;
  TrapRunner& runner_;
  ControlFlow& flow_;
  CheckpointSeeker& seeker_;
  std::optional<Trap> goal_;  // Its first hit after `here_` is the target.
  Position here_;
  std::set<Address> blocks_, exits_;
  bool crosses_functions_ = false;
  std::map<Address, int> visits_;
  std::vector<Footstep> trail_;
};

}  // namespace

std::vector<Footstep> retrace(const StopRecord& target, const std::set<Watch>& watches, uint64_t blind_steps,
                              TrapRunner& runner, CheckpointSeeker& seeker) {
  if (target.position == seeker.start()) return {};
  std::vector<Footstep> trail = Retracer(target, watches, runner, seeker).run(blind_steps);
  // A signal, or the end, comes without an instruction having run.
  const StopRecord& last = trail.back().before;
  if (target.stop.kind == Stop::Kind::Trap || last.registers.pc() != target.registers.pc()) return trail;
  if (trail.size() == 1) return retrace(last, watches, blind_steps, runner, seeker);
  trail.pop_back();
  return trail;
}

}  // namespace mpirr::debugger
