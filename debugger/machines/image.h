// The program and libraries of a rank, read from its memory, so that they are those that ran whatever the disk holds.
#pragma once

#include "debugger/machines/machine.h"

namespace mpirr::debugger {

struct LoadedModule {
  std::string name;  // Empty for the program.
  Address link_map = 0;
  Address bias = 0;
  Address dynamic = 0;
};

// The machine must stand at the program's entry point or later, except for entry().
class Image {
 public:
  explicit Image(Machine& machine) : machine_(machine) {}

  // Once after the exec.
  void read_auxiliary_vector(ThreadId thread);
  Address entry() const { return entry_; }

  // The program is first.
  std::vector<LoadedModule> modules();
  // The function that the loader calls after each change to them, or 0.
  Address loader_hook();
  // At that function: whether a module is about to go.
  bool is_unloading();
  // The program's own variables.
  Span program_data();

  // An exported symbol of the module whose file name starts with `module`, or 0.
  Address symbol(std::string_view module, std::string_view name);

  // From the unwinding tables. Empty for code that has none.
  Span function_at(Address pc);

  // 0 if the thread has no such variable yet.
  Address thread_local_address(Address thread_pointer, Address link_map, uint64_t offset);

 private:
  struct Segment {
    uint32_t type = 0;
    uint32_t flags = 0;
    Span span;
  };

  std::vector<Segment> read_segments(Address headers, size_t count, Address bias);
  std::vector<Segment> segments_of(const LoadedModule& module);
  Address dynamic_entry(Address dynamic, int64_t tag);
  Address debug_record();

  Machine& machine_;
  Address entry_ = 0;
  std::vector<Segment> program_;
};

}  // namespace mpirr::debugger
