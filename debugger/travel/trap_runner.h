// Runs a machine and counts traps. The count of a trap is the same whichever others are counted with it, whether the
// rank is stepped or run, and whether it stops each time or the kernel counts.
#pragma once

#include <map>

#include "debugger/travel/control_flow.h"
#include "debugger/travel/position.h"

namespace mpirr::debugger {

struct Tally {
  Trap trap;
  uint64_t quiet = 0;  // So many hits pass without a stop.
  uint64_t hits = 0;
  bool fired = false;  // By the last run.
};
using Tallies = std::vector<Tally>;

bool any_fired(const Tallies& tallies);
size_t debug_registers_for(const Tallies& tallies);

class TrapRunner {
 public:
  // Runs to the program's entry point.
  TrapRunner(std::unique_ptr<Machine> machine, Console& console);

  Machine& machine() { return *machine_; }
  Image& image() { return image_; }
  CycleSites& cycle_sites() { return cycle_sites_; }
  ControlFlow& flow() { return flow_; }
  Console& console() { return console_; }

  // Until a tally fires or the rank ends; or it pauses, at `manner.pause_at` or when the user interrupts.
  const Stop& run(Tallies& tallies, const Resume& manner = {});

  void restart();
  // These are as the machine's.
  [[nodiscard]] bool restore(const Snapshot& snapshot, ThreadId thread);
  [[nodiscard]] bool set_aside();
  [[nodiscard]] bool take_back();
  // After gdb has written to the rank.
  void forget_readings();

  const Stop& stop() const { return state_.stop; }
  // Why the journal ended the replay, if it did.
  const std::string& end_message() const { return state_.end_message; }
  // Of the thread that stopped.
  const Registers& registers();
  // Null unless it holds code.
  const Mapping* code_at(Address address);
  // Whether the rank has had it since its entry point, as it has the program and the libraries that it is linked to.
  bool is_from_start(const Mapping& mapping) const;

  // What journal/core/position.h describes. All 0 for a program without the journal's library.
  struct Progress {
    uint64_t call = 0;
    uint64_t inside = 0;
    uint64_t threads = 0;
    uint64_t first_difference = 0;
  };
  Progress progress();
  bool has_calls() const { return position_ != 0; }
  Trap next_call() const { return Trap::watch({position_, sizeof(uint64_t)}); }
  // False for a few instructions after next_call() has fired.
  bool is_past_start_of_call();
  // Fires at or before `call`, and passes few calls between.
  Trap call_on_way(uint64_t from, uint64_t call) const;

  Address loader_hook() const { return loader_hook_; }
  ThreadId main_thread() const { return main_thread_; }

 private:
  struct State {
    Stop stop;
    bool has_arrived = true;  // The stopped thread's arrival at its instruction has been counted.
    std::string end_message;
  };
  struct Counting {
    Trap trap;
    uint64_t limit;
    std::unique_ptr<HitCounter> counter;
  };

  void run_to_entry();
  void reset_to(State state);
  void advance(Tallies& tallies, const Resume& manner);
  Resume plan(const Tallies& tallies, Resume resume);
  std::vector<Counting> start_counters(const Tallies& tallies, Resume& resume);
  void collect(const std::vector<Counting>& counters, Tallies& tallies);
  void resume_machine(const Resume& resume);
  void finish_string_instruction(Resume resume, Address before);
  void finish_cycle_reading(const Resume& step, const MpirrCycleSite& site);
  Address pc_of(ThreadId thread);
  void notice_hooks();
  bool is_journals_signal();
  void count(Tallies& tallies, const Resume& resume);

  std::unique_ptr<Machine> machine_;
  Console& console_;
  Image image_;
  CycleSites cycle_sites_;
  ControlFlow flow_;
  ThreadId main_thread_;
  Address position_ = 0, odometer_ = 0, stop_hook_ = 0, probe_ = 0, loader_hook_ = 0;
  State state_, aside_;
  std::optional<Registers> registers_;
  std::optional<Progress> progress_;
  std::map<Watch, std::string> watched_values_;
  std::vector<Mapping> first_mappings_, mappings_;
  bool mappings_are_fresh_ = false;
  int runs_without_counters_ = 0;
};

}  // namespace mpirr::debugger
