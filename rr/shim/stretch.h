// The exploring of one thread's way from one of rr's events to the next. See switches.h.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "rr/shim/program_threads.h"
#include "rr/shim/stepper.h"

class Stretch {
 public:
  // What a trap is for.
  enum Purpose : unsigned {
    kSite = 1,      // The thread may be switched there.
    kEntry = 2,     // Code that is yet to be decoded.
    kComputed = 4,  // A call or jump to where only the thread knows.
    kReturn = 8,    // To a caller that has not been seen.
    kOutward = 16,  // With the second or third: it is in a function that needs the fourth.
  };

  // `is_site` says which of the program's instructions get that trap.
  Stretch(pid_t thread, std::function<bool(uint64_t address)> is_site)
      : stepper_(thread), process_(process_of_program_thread(thread)), is_site_(std::move(is_site)) {}

  Stepper& stepper() { return stepper_; }
  [[nodiscard]] pid_t process() const { return process_; }
  [[nodiscard]] Code kind_of(uint64_t address) const { return code_at(process_, address); }

  // Decodes as far as its function goes from there, and plants the traps. False if it has been there before.
  bool survey(uint64_t start, bool is_outward);

  void add_trap(uint64_t address, unsigned purposes);
  // Forgets them too.
  unsigned take_purposes(uint64_t address);
  // How often this has been asked of the address before.
  int count_repeat(uint64_t address) { return repeats_[address]++; }

 private:
  using Traps = std::map<uint64_t, unsigned>;

  void follow(uint64_t address, const mpirr::x86::Instruction& instruction, unsigned outward,
              std::vector<uint64_t>& open, Traps& traps);
  uint64_t fixed_target(const mpirr::x86::Instruction& instruction);
  uint64_t past_import_stub(uint64_t address);

  Stepper stepper_;
  pid_t process_;
  std::function<bool(uint64_t)> is_site_;
  std::map<uint64_t, uint64_t> seen_;  // Instructions, with their ends.
  Traps purposes_;
  std::map<uint64_t, int> repeats_;
};
