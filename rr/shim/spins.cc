#include "rr/shim/spins.h"

#include <cstring>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

namespace {

using mpirr::x86::Instruction;

constexpr size_t kUsualSteps = 320;
// For a loop that backs off.
constexpr size_t kMostSteps = 10'000;
// A counter in memory shows only in the flags, and not at every turn.
constexpr size_t kTurnsAlike = 6;
// A loop that waits may go over a few flags.
constexpr size_t kMostAddresses = 16;

template <typename Value>
std::string bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

bool is_jump(const Instruction& instruction) {
  return instruction.is_branch || (instruction.target != 0 && !instruction.goes_on);
}

// comiss, comisd and their kin, whose flags say nothing of how near the end is.
bool compares_reals(const Instruction& instruction) {
  const unsigned opcode = instruction.opcode;
  return (opcode & 0xfffe) == 0x0f2e || (opcode & 0xfffe) == 0x012e || opcode == 0xdb || opcode == 0xdf;
}

std::set<uint64_t> places_of_spins;

class Study {
 public:
  explicit Study(Stepper& stepper) : stepper_(&stepper), first_reals_(reals()) {}

  Conduct run() {
    while (trail_.size() < (has_paused_ || period_ != 0 ? kMostSteps : kUsualSteps)) {
      const auto instruction = stepper_->instruction_at(stepper_->registers().rip);
      if (!instruction || !Stepper::can_step(*instruction)) return Conduct::kWorks;
      note(*instruction);
      if (addresses_.size() > kMostAddresses && !has_paused_) return Conduct::kWorks;
      if (period_ != 0 && trail_.size() >= alike_from_ + kTurnsAlike * period_) {
        if (reals() == reals_when_alike_) return go_to_turning_point();
        break;
      }
      if (!stepper_->step()) return Conduct::kHasStopped;
    }
    return judge_branches();
  }

 private:
  struct Moment {
    user_regs_struct registers;
    uint64_t target;  // Of a jump.
  };
  struct Branch {
    uint64_t flags = 0;
    bool is_steady = true;
    size_t visits = 0;
  };

  [[nodiscard]] std::string reals() const {
    user_fpregs_struct registers{};
    trace(PTRACE_GETFPREGS, stepper_->thread(), &registers);
    return bytes_of(registers);
  }

  void note(const Instruction& instruction) {
    const user_regs_struct& registers = stepper_->registers();
    if (instruction.is_branch) {
      Branch& branch = branches_.try_emplace(registers.rip, Branch{registers.eflags}).first->second;
      ++branch.visits;
      branch.is_steady &= branch.flags == registers.eflags;
    }
    if (Stepper::may_share(instruction)) addresses_.insert(stepper_->address_in(instruction));
    has_paused_ |= instruction.is_pause;
    compares_reals_ |= compares_reals(instruction);

    if (period_ != 0 && bytes_of(trail_[trail_.size() - period_].registers) != bytes_of(registers)) period_ = 0;
    const size_t earlier = std::exchange(last_times_[bytes_of(registers)], trail_.size() + 1);
    if (period_ == 0 && earlier != 0) {
      period_ = trail_.size() + 1 - earlier;
      alike_from_ = trail_.size();
      reals_when_alike_ = reals();
    }
    trail_.push_back({registers, is_jump(instruction) ? instruction.target : 0});
    // Turns that differ may still repeat some moments.
    if (trail_.size() > kUsualSteps && !has_paused_ && alike_from_ > kUsualSteps) period_ = 0;
  }

  // Of the jumps backwards, it is that of the outermost loop in the outermost function.
  Conduct go_to_turning_point() {
    const Moment* best = nullptr;
    for (size_t i = trail_.size() - 1 - period_; i + 1 < trail_.size(); ++i) {
      const Moment& one = trail_[i];
      if (one.target == 0 || one.target > one.registers.rip || trail_[i + 1].registers.rip != one.target) continue;
      if (best == nullptr || std::pair(one.registers.rsp, best->target) > std::pair(best->registers.rsp, one.target))
        best = &one;
    }
    for (size_t i = trail_.size() - period_; i < trail_.size(); ++i) places_of_spins.insert(trail_[i].registers.rip);
    for (size_t left = period_; best != nullptr && left > 0; --left) {
      if (bytes_of(stepper_->registers()) == bytes_of(best->registers)) return Conduct::kSpins;
      if (!stepper_->step()) return Conduct::kHasStopped;
    }
    return Conduct::kCounts;
  }

  [[nodiscard]] Conduct judge_branches() const {
    if (has_paused_) return Conduct::kCounts;
    const bool computes_reals = reals() != first_reals_;
    if (compares_reals_ && computes_reals) return Conduct::kWorks;
    size_t steady = 0;
    size_t varying = 0;
    for (const auto& [address, branch] : branches_) ++(branch.is_steady && branch.visits >= 3 ? steady : varying);
    if (steady > 0 && varying == 0) return Conduct::kCounts;
    return steady > 0 && !computes_reals ? Conduct::kMayWait : Conduct::kWorks;
  }

  Stepper* stepper_;
  std::string first_reals_;
  std::vector<Moment> trail_;
  std::unordered_map<uint64_t, Branch> branches_;
  std::set<uint64_t> addresses_;
  std::unordered_map<std::string, size_t> last_times_;  // Plus one.
  size_t period_ = 0;
  size_t alike_from_ = 0;
  std::string reals_when_alike_;
  bool has_paused_ = false;
  bool compares_reals_ = false;
};

}  // namespace

bool has_spun_at(uint64_t address) { return places_of_spins.contains(address); }

Conduct study_conduct(Stepper& stepper) { return Study(stepper).run(); }
