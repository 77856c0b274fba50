// The journal turns each rdtsc into a jump (journal/cycles/sites.h). This makes it one instruction again, for those who
// read code, step through it or put breakpoints in it.
#pragma once

#include "debugger/machines/machine.h"
#include "journal/cycles/sites.h"

namespace mpirr::debugger {

class CycleSites {
 public:
  explicit CycleSites(Machine& machine) : machine_(machine) {}

  // Of the journal's two symbols.
  void set_addresses(Address table, Address hook);
  // The machine has gone to another time.
  void forget() { table_.reset(); }

  // As the machine's, with the instructions put back.
  std::string read(Address address, size_t size);
  // As the machine's, with stops and steps of its own. `thread`, at `pc`, is to step, or else has stopped last.
  Stop run(Resume resume, ThreadId thread, Address pc);

  // A breakpoint just after a site would bend its jump. So the site gets one too, a *guard*, and is left by a step.
  bool is_guarded(Address address, const std::set<Address>& breakpoints);
  std::optional<MpirrCycleSite> site_at(Address pc);

 private:
  struct Table {
    std::vector<MpirrCycleSite> sites;  // By address.
    Span busy;
  };

  const Table& table();
  // Those whose jump has a byte in the span.
  std::vector<MpirrCycleSite> sites_in(Span span);
  std::set<Address> with_guards(std::set<Address> breakpoints);

  Machine& machine_;
  Address table_address_ = 0;
  Address hook_ = 0;
  std::optional<Table> table_;
};

}  // namespace mpirr::debugger
