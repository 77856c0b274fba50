#include "debugger/travel/trap_runner.h"

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "journal/reports.h"
#include "journal/settings.h"

namespace mpirr::debugger {
namespace {

// Below this, opening a counter costs more than stopping.
constexpr uint64_t kWorthCounting = 12;
constexpr int kCounterRest = 64;
// A counter's signal may come late.
constexpr uint64_t kCounterMargin = 3;
// The CPU sets it at an instruction whose debug register has fired.
constexpr uint64_t kResumeFlag = 1 << 16;

std::set<Watch> watches_of(const Tallies& tallies) {
  std::set<Watch> watches;
  for (const Tally& tally : tallies) {
    if (tally.trap.is_watch()) watches.insert(tally.trap.as_watch());
  }
  return watches;
}

}  // namespace

bool any_fired(const Tallies& tallies) { return std::ranges::any_of(tallies, &Tally::fired); }

size_t debug_registers_for(const Tallies& tallies) {
  size_t count = 0;
  for (const Watch& watch : watches_of(tallies)) count += hardware_pieces(watch).size();
  return count;
}

TrapRunner::TrapRunner(std::unique_ptr<Machine> machine, Console& console)
    : machine_(std::move(machine)),
      console_(console),
      image_(*machine_),
      cycle_sites_(*machine_),
      flow_(cycle_sites_, image_),
      main_thread_(machine_->threads().at(0)) {
  run_to_entry();
}

void TrapRunner::run_to_entry() {
  cycle_sites_.set_addresses(0, 0);
  reset_to({.stop = {.thread = main_thread_}, .has_arrived = false});
  image_.read_auxiliary_vector(main_thread_);
  Tallies entry{{Trap::code(image_.entry(), main_thread_)}};
  if (run(entry).kind == Stop::Kind::Paused) throw Error("interrupted");
  if (!any_fired(entry)) throw Error("the rank ends before its program starts; mpirr replay shows why");
  cycle_sites_.set_addresses(image_.symbol(journal::kLibraryName, "mpirr_cycle_sites"),
                             image_.symbol(journal::kLibraryName, "mpirr_cycle_sites_changed"));
  if (!first_mappings_.empty()) return;
  first_mappings_ = machine_->mappings();
  loader_hook_ = image_.loader_hook();
  position_ = image_.symbol(journal::kLibraryName, "mpirr_position");
  odometer_ = image_.symbol(journal::kLibraryName, "mpirr_odometer");
  stop_hook_ = image_.symbol(journal::kLibraryName, "mpirr_replay_stops");
  if (const Address pointer = image_.symbol(journal::kLibraryName, "mpirr_probe"))
    probe_ = machine_->read_value(pointer);
}

void TrapRunner::reset_to(State state) {
  state_ = std::move(state);
  forget_readings();
  flow_.forget();
  cycle_sites_.forget();
  mappings_.clear();
  mappings_are_fresh_ = false;
}

void TrapRunner::forget_readings() {
  registers_.reset();
  progress_.reset();
  watched_values_.clear();
}

void TrapRunner::restart() {
  machine_->restart();
  run_to_entry();
}

bool TrapRunner::restore(const Snapshot& snapshot, ThreadId thread) {
  reset_to({.stop = {.thread = thread}});
  return machine_->restore(snapshot);
}

bool TrapRunner::set_aside() {
  aside_ = state_;
  return machine_->set_aside();
}

bool TrapRunner::take_back() {
  reset_to(aside_);
  return machine_->take_back();
}

const Registers& TrapRunner::registers() {
  if (!registers_) registers_ = machine_->registers(state_.stop.thread);
  return *registers_;
}

TrapRunner::Progress TrapRunner::progress() {
  if (!progress_) progress_ = has_calls() ? machine_->read_value<Progress>(position_) : Progress{};
  return *progress_;
}

bool TrapRunner::is_past_start_of_call() {
  return machine_->read_value(odometer_ + progress().call % 256 * sizeof(uint64_t)) == progress().call;
}

Trap TrapRunner::call_on_way(uint64_t from, uint64_t call) const {
  if (from + 1 >= call) return next_call();
  // A cell is written after the position, so the odometer serves up to the call before.
  uint64_t level = 0, digits = call - 1;
  for (; from / 256 != digits / 256; from /= 256, digits /= 256) ++level;
  return Trap::watch({odometer_ + (level * 256 + digits % 256) * sizeof(uint64_t), sizeof(uint64_t)});
}

const Mapping* TrapRunner::code_at(Address address) {
  const auto holds = [&](const Mapping& mapping) { return mapping.is_executable && mapping.span.holds(address); };
  if (std::ranges::none_of(mappings_, holds) && !std::exchange(mappings_are_fresh_, true)) {
    mappings_ = machine_->mappings();
  }
  const auto found = std::ranges::find_if(mappings_, holds);
  return found != mappings_.end() ? &*found : nullptr;
}

bool TrapRunner::is_from_start(const Mapping& mapping) const {
  return std::ranges::count(first_mappings_, mapping) > 0;
}

const Stop& TrapRunner::run(Tallies& tallies, const Resume& manner) {
  if (debug_registers_for(tallies) > kDebugRegisters) {
    throw Error("the way there takes one of the CPU's {} debug registers; disable a watchpoint", kDebugRegisters);
  }
  for (Tally& tally : tallies) tally.fired = false;
  if (stop().kind == Stop::Kind::End && !manner.is_backward) count(tallies, manner);
  while (stop().kind != Stop::Kind::End || manner.is_backward) {
    advance(tallies, manner);
    if (any_fired(tallies) || manner.is_backward || stop().kind == Stop::Kind::End) break;
    if (console_.is_interrupted() || console_.now() >= manner.pause_at) {
      state_.stop.kind = Stop::Kind::Paused;
      state_.has_arrived = state_.has_arrived || console_.is_interrupted();  // Counting starts anew from here.
      break;
    }
  }
  return stop();
}

void TrapRunner::advance(Tallies& tallies, const Resume& manner) {
  const Address before = registers().pc();
  Resume resume = plan(tallies, manner);
  const bool is_step = !resume.is_backward && std::ranges::any_of(tallies, [](const Tally& tally) {
    return tally.trap.kind == Trap::Kind::Step;
  });
  const auto site = is_step && resume.step ? cycle_sites_.site_at(pc_of(*resume.step)) : std::nullopt;
  const std::vector<Counting> counters = start_counters(tallies, resume);
  const auto is_short = [](const Counting& counting) { return counting.counter->count() < counting.limit; };
  do {
    resume_machine(resume);
  } while (stop().kind == Stop::Kind::Paused && !counters.empty() && std::ranges::all_of(counters, is_short) &&
           !console_.is_interrupted() && console_.now() < resume.pause_at);
  if (stop().kind != Stop::Kind::Paused || !resume.step) state_.has_arrived = stop().kind != Stop::Kind::Paused;
  collect(counters, tallies);
  if (!resume.breakpoints.contains(loader_hook_)) mappings_are_fresh_ = false;
  if (stop().kind == Stop::Kind::Trap && !resume.is_backward) finish_string_instruction(resume, before);
  if (site) finish_cycle_reading(resume, *site);
  if (stop().kind == Stop::Kind::Trap) notice_hooks();
  count(tallies, resume);
}

Address TrapRunner::pc_of(ThreadId thread) {
  return thread == stop().thread ? registers().pc() : machine_->registers(thread).pc();
}

void TrapRunner::resume_machine(const Resume& resume) {
  const ThreadId thread = resume.step.value_or(stop().thread);
  state_.stop = cycle_sites_.run(resume, thread, pc_of(thread));
  registers_.reset();
  progress_.reset();
}

Resume TrapRunner::plan(const Tallies& tallies, Resume resume) {
  resume.watches = watches_of(tallies);
  std::erase_if(watched_values_, [&](const auto& entry) { return !resume.watches.contains(entry.first); });
  for (const Watch& watch : resume.watches) {
    if (!watched_values_.contains(watch)) watched_values_[watch] = machine_->read(watch.address, watch.size);
  }
  for (const Tally& tally : tallies) {
    if (tally.trap.kind == Trap::Kind::Step) resume.step = tally.trap.thread;
    if (tally.trap.kind != Trap::Kind::Code) continue;
    // Code that is not there yet is looked for again after each change to the libraries.
    resume.breakpoints.insert(code_at(tally.trap.address) != nullptr ? tally.trap.address : loader_hook_);
  }
  if (!machine_->repeats_threads()) resume.breakpoints.insert(stop_hook_);
  resume.breakpoints.erase(0);
  if (state_.has_arrived && !resume.is_backward && resume.breakpoints.erase(registers().pc()) > 0)
    resume.step = stop().thread;
  return resume;
}

std::vector<TrapRunner::Counting> TrapRunner::start_counters(const Tallies& tallies, Resume& resume) {
  std::vector<Counting> counters;
  if (runs_without_counters_ > 0) {
    --runs_without_counters_;
    return counters;
  }
  for (const Tally& tally : tallies) {
    const Trap& trap = tally.trap;
    if (resume.step || trap.kind != Trap::Kind::Code || !resume.breakpoints.contains(trap.address)) continue;
    uint64_t quiet = UINT64_MAX;
    for (const Tally& other : tallies) {
      if (other.trap.kind != Trap::Kind::Code || other.trap.address != trap.address) continue;
      quiet = std::min(quiet, other.trap == trap ? other.quiet - std::min(other.quiet, other.hits) : 0);
    }
    if (quiet < kWorthCounting || trap.address == loader_hook_) continue;
    if (cycle_sites_.is_guarded(trap.address, resume.breakpoints)) continue;
    std::unique_ptr<HitCounter> counter = machine_->count_hits(trap.thread, trap.address, quiet - kCounterMargin);
    if (!counter) continue;
    resume.breakpoints.erase(trap.address);
    resume.is_counting = true;
    counters.push_back({trap, quiet - kCounterMargin, std::move(counter)});
  }
  return counters;
}

void TrapRunner::collect(const std::vector<Counting>& counters, Tallies& tallies) {
  for (const auto& [trap, limit, counter] : counters) {
    const uint64_t hits = counter->count();
    // Other traps keep cutting it short.
    if (hits < std::min(limit, kWorthCounting) && stop().kind == Stop::Kind::Trap)
      runs_without_counters_ = kCounterRest;
    if (hits > limit + kCounterMargin)
      throw Error("the kernel stopped the rank {} hits too late; try again", hits - limit);
    for (Tally& tally : tallies) tally.hits += tally.trap == trap ? hits : 0;
    if (stop().kind != Stop::Kind::Paused) continue;
    const Registers there = machine_->registers(trap.thread);
    if (there.pc() == trap.address && (there.word(Registers::kFlags) & kResumeFlag) != 0) {
      state_ = {.stop = {.kind = Stop::Kind::Paused, .thread = trap.thread}};
    }
  }
}

// Where it stops halfway depends on the CPU and on stepping, so no position is inside one.
void TrapRunner::finish_string_instruction(Resume resume, Address before) {
  constexpr uint64_t kOverrun = 1024;
  const ThreadId thread = stop().thread;
  std::optional<Address> watched = stop().watched;
  const auto has_passed = [&](size_t pointer) {
    return watched && registers().word(pointer) - *watched - 1 < kOverrun;
  };
  const bool has_begun =
      resume.step ? registers().pc() == before : has_passed(Registers::kRdi) || has_passed(Registers::kRsi);
  if (!has_begun || !flow_.at(registers().pc()).is_repeated) return;
  const Address next = flow_.at(registers().pc()).next();
  resume = {.breakpoints = {next}, .watches = resume.watches};
  do {
    resume_machine(resume);
    if (!watched) watched = stop().watched;
    if (stop().kind == Stop::Kind::Signal || stop().kind == Stop::Kind::End) return;
  } while (stop().kind != Stop::Kind::Trap || stop().thread != thread || registers().pc() != next);
  state_.stop.watched = watched;
}

// A step at a site has only jumped or trapped towards its stub, unless a signal's handler came first.
void TrapRunner::finish_cycle_reading(const Resume& step, const MpirrCycleSite& site) {
  const bool has_jumped = stop().kind == Stop::Kind::Trap && registers().pc() == site.hop;
  if (stop().thread != step.step || (!has_jumped && !is_journals_signal())) return;
  Resume onward{.breakpoints = {site.exit}, .watches = step.watches};
  if (!machine_->repeats_threads() && stop_hook_ != 0) onward.breakpoints.insert(stop_hook_);
  std::optional<Address> watched;
  for (bool is_out = false; !is_out;) {
    const bool is_at_exit = registers().pc() == site.exit;
    is_out = is_at_exit && stop().thread == step.step;
    resume_machine(is_at_exit ? Resume{.watches = step.watches, .step = stop().thread} : onward);
    if (stop().kind != Stop::Kind::Trap || registers().pc() == stop_hook_) return;
    if (!watched) watched = stop().watched;
  }
  state_.stop.watched = watched;
}

void TrapRunner::notice_hooks() {
  if (registers().pc() == loader_hook_) {
    mappings_.clear();
    mappings_are_fresh_ = false;
    flow_.forget();
  }
  if (stop_hook_ == 0 || registers().pc() != stop_hook_) return;
  const auto reason = static_cast<journal::StopReason>(registers().word(Registers::kRdi));
  state_.end_message = machine_->read_text(registers().word(Registers::kRsi));
  state_.stop.kind = Stop::Kind::End;
  if (reason != journal::StopReason::kTimeLimit) return;
  state_.stop.thread = main_thread_;  // That comes from a thread of the journal's own.
  registers_.reset();
}

bool TrapRunner::is_journals_signal() {
  if (stop().kind != Stop::Kind::Signal) return false;
  const Address pc = registers().pc();
  return (probe_ != 0 && pc == probe_) || (stop().signal == SIGILL && cycle_sites_.site_at(pc));
}

void TrapRunner::count(Tallies& tallies, const Resume& resume) {
  std::set<Watch> changed;
  for (auto& [watch, value] : watched_values_) {
    if (stop().kind == Stop::Kind::Paused) break;  // A pause may overtake a write's trap, which is then still to come.
    std::string present = machine_->read(watch.address, watch.size);
    if (std::exchange(value, present) != present) changed.insert(watch);
  }
  const Stop& now = stop();
  const bool is_programs_signal = now.kind == Stop::Kind::Signal && !is_journals_signal();
  const auto happened = [&](const Trap& trap) {
    if (trap.kind == Trap::Kind::End) return now.kind == Stop::Kind::End;
    if (trap.kind == Trap::Kind::Signal) return is_programs_signal && (trap.signal == 0 || trap.signal == now.signal);
    if (now.kind != Stop::Kind::Trap || (trap.thread != kAnyThread && trap.thread != now.thread)) return false;
    if (trap.kind == Trap::Kind::Step) return resume.step == now.thread;
    if (trap.kind == Trap::Kind::Code) return registers().pc() == trap.address;
    if (trap.kind == Trap::Kind::Write) return now.watched && changed.contains(trap.as_watch());
    return now.watched && *now.watched - trap.address < trap.size;
  };
  for (Tally& tally : tallies) tally.fired = happened(tally.trap) && ++tally.hits > tally.quiet;
}

}  // namespace mpirr::debugger
