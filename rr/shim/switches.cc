#include "rr/shim/switches.h"

#include <chrono>
#include <deque>
#include <fstream>
#include <iterator>

#include "format/chaos.h"
#include "rr/shim/stretch.h"

namespace {

using mpirr::format::Twist;
using mpirr::format::twist_site;

// That a thread returns through in its turn, or since it was last in the program's code.
constexpr int kMostLibraryFrames = 40;
// Of a computed call or jump that leads nowhere new. Each takes a step, which in a virtual machine costs five traps.
constexpr int kMostRepeats = 4;
constexpr size_t kMostGates = 8;
// Beside our own work.
constexpr uint64_t kTrapCostUs = 10;
// The short one is enough for rr to have chosen another thread. The long one lets that get past switches of its own.
constexpr std::array<uint16_t, 4> kNapsUs = {2000, 2000, 2000, 15000};
// Less time than this would not reach far.
constexpr uint64_t kLeastUsefulUs = 50'000;

uint64_t rank_time_us() {
  using namespace std::chrono;
  static const steady_clock::time_point start = steady_clock::now();
  return duration_cast<microseconds>(steady_clock::now() - start).count();
}

std::optional<mpirr::format::Chaos> read_chaos() {
  const char* trace_directory = getenv(mpirr::rr::kTraceVariable);
  if (trace_directory == nullptr) return std::nullopt;
  std::ifstream file(std::string(trace_directory) + "/../" + std::string(mpirr::format::kChaosName));
  auto chaos = mpirr::format::Chaos::decode(std::string(std::istreambuf_iterator<char>(file), {}));
  return chaos && chaos->has(Twist::Kind::kSwitch) ? chaos : std::nullopt;
}

class Explorer {
 public:
  explicit Explorer(mpirr::format::Chaos chaos)
      : chaos_(std::move(chaos)), allowance_(std::max<uint64_t>(chaos_.scale_us / 2, 300'000), 0.3 / chaos_.size) {}

  void prepare(pid_t thread) {
    if (std::exchange(last_thread_, thread) != thread) library_frames_ = kMostLibraryFrames;
    const uint64_t start = rank_time_us();
    has_time_ = allowance_.left_us(start) >= (has_time_ ? 1 : kLeastUsefulUs);
    if (!has_time_ || process_of_program_thread(thread) == 0 || is_at_ptrace_event(thread)) return;
    begin_stretch(thread);
    allowance_.spend(rank_time_us() - start);
  }

  bool owns(pid_t thread, int stop_code) {
    if (!stretch_ || stretch_->stepper().thread() != thread || stop_code != SIGTRAP) return false;
    Stepper& stepper = stretch_->stepper();
    stepper.look();
    return stepper.is_planted(stepper.registers().rip - 1) && signal_code_of(thread) == SI_KERNEL;
  }

  bool go_on(pid_t thread, int stop_code) {
    const uint64_t start = rank_time_us();
    const bool is_ours = owns(thread, stop_code);
    if (!is_ours && (!stretch_ || stretch_->stepper().thread() != thread)) return false;
    if (is_ours) stretch_->stepper().back_off_trap();
    if (is_ours && allowance_.left_us(start) > 0) {
      if (attend_to_traps()) trace(PTRACE_CONT, thread);
    } else {
      stretch_.reset();
      if (is_ours) trace(PTRACE_CONT, thread);
    }
    allowance_.spend(rank_time_us() - start + kTrapCostUs);
    return is_ours;
  }

 private:
  void begin_stretch(pid_t thread) {
    Stretch& stretch = stretch_.emplace(thread, [this](uint64_t address) {
      return chaos_.draw(Twist::Kind::kSwitch, twist_site("", address), 0).has_value();
    });
    stretch.stepper().look();
    const user_regs_struct& registers = stretch.stepper().registers();
    if (const auto interrupted = interrupted_.find(thread); interrupted != interrupted_.end()) {
      if (interrupted->second != registers.rip) return stretch_.reset();
      interrupted_.erase(interrupted);
    }
    const bool greets = registers.rsi == mpirr::rr::kThreadGreetingMark;
    if (greets || stretch.kind_of(registers.rip) == Code::kProgram) library_frames_ = kMostLibraryFrames;
    for (const uint64_t gate : gates_[stretch.process()]) stretch.add_trap(gate, Stretch::kComputed);
    if (library_frames_ <= 0) return;
    stretch.survey(registers.rip, true);
    // Linux may go back to make a system call again. And a thread that has been switched here must get on.
    stretch.stepper().unplant(registers.rip - 2, registers.rip);
    if (const unsigned purposes = stretch.take_purposes(registers.rip) & ~Stretch::kSite)
      stretch.add_trap(registers.rip, purposes);
  }

  // False if the thread is not to be resumed: it has been, or it has stopped for rr.
  bool attend_to_traps() {
    Stretch& stretch = *stretch_;
    Stepper& stepper = stretch.stepper();
    const uint64_t here = stepper.registers().rip;
    unsigned purposes = stretch.take_purposes(here);
    if ((purposes & Stretch::kEntry) != 0) {
      stretch.survey(here, (purposes & Stretch::kOutward) != 0);
      purposes |= stretch.take_purposes(here);
    }
    if ((purposes & Stretch::kSite) != 0 && try_switch()) return false;
    if ((purposes & Stretch::kReturn) != 0) {
      const uint64_t caller = stepper.word_at(stepper.registers().rsp).value_or(0);
      library_frames_ = stretch.kind_of(caller) == Code::kProgram ? kMostLibraryFrames : library_frames_ - 1;
      if (library_frames_ > 0) stretch.survey(caller, true);
    }
    return (purposes & Stretch::kComputed) == 0 || follow_computed(purposes & Stretch::kOutward);
  }

  bool follow_computed(unsigned outward) {
    Stretch& stretch = *stretch_;
    Stepper& stepper = stretch.stepper();
    const uint64_t here = stepper.registers().rip;
    const bool is_call = stepper.instruction_at(here).value_or(mpirr::x86::Instruction()).is_call;
    if (!stepper.step()) return false;
    const uint64_t target = stepper.registers().rip;
    const Code code = stretch.kind_of(target);
    const bool is_from_library = stretch.kind_of(here) != Code::kProgram;
    if (is_call && is_from_library && code == Code::kProgram) note_gate(here);
    // A new thread gets to the program through a few of the system's functions.
    const bool may_lead_on = code != Code::kOther || outward != 0 || (is_from_library && --library_frames_ > 0);
    const bool is_new = may_lead_on && stretch.survey(target, outward != 0 || code == Code::kOther);
    if (is_new || stretch.count_repeat(here) < (code == Code::kOther ? 0 : kMostRepeats))
      stretch.add_trap(here, Stretch::kComputed | outward);
    return true;
  }

  void note_gate(uint64_t address) {
    std::deque<uint64_t>& gates = gates_[stretch_->process()];
    std::erase(gates, address);
    if (gates.size() == kMostGates) gates.pop_front();
    gates.push_back(address);
  }

  bool try_switch() {
    Stepper& stepper = stretch_->stepper();
    const uint64_t here = stepper.registers().rip;
    mpirr::rr::SwitchOrder order{.site = twist_site("", here)};
    if (!chaos_.draw(Twist::Kind::kSwitch, order.site, turns_[order.site]++)) return false;
    order.nap_us = chaos_.pick(kNapsUs, order.site);
    const mpirr::x86::Instruction instruction = stepper.instruction_at(here).value();
    if (instruction.updated_size != 0)
      std::tie(order.updated, order.updated_size) =
          std::pair(stepper.address_in(instruction), instruction.updated_size);
    if (!stepper.send(order, stretch_->process())) return false;
    allowance_.spend(order.nap_us);
    interrupted_[stepper.thread()] = here;
    return true;
  }

  mpirr::format::Chaos chaos_;
  mpirr::format::Allowance allowance_;
  bool has_time_ = true;
  std::optional<Stretch> stretch_;
  pid_t last_thread_ = 0;
  int library_frames_ = 0;
  std::map<pid_t, std::deque<uint64_t>> gates_;  // By process.
  std::map<mpirr::format::TwistSite, uint64_t> turns_;
  std::map<pid_t, uint64_t> interrupted_;  // Threads in the signal's handler, with where they will go on.
};

// Null without chaos. It outlives rr's own destructors, which still wait for threads.
Explorer* explorer() {
  static Explorer* const only = [] {
    rank_time_us();
    std::optional<mpirr::format::Chaos> chaos = read_chaos();
    return chaos ? new Explorer(std::move(*chaos)) : nullptr;
  }();
  return only;
}

}  // namespace

void prepare_exploring(pid_t thread) {
  if (explorer() != nullptr) explorer()->prepare(thread);
}

bool is_explorers_stop(pid_t thread, int stop_code) {
  return explorer() != nullptr && explorer()->owns(thread, stop_code);
}

bool explore_further(pid_t thread, int stop_code) {
  return explorer() != nullptr && explorer()->go_on(thread, stop_code);
}
