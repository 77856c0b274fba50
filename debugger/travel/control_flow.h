// What a rank's machine code says about the ways into an instruction and out of a function.
//
// The answers name blocks: runs of instructions that are entered only at the first, and left only at the last.
#pragma once

#include <map>

#include "debugger/arch/instruction.h"
#include "debugger/machines/image.h"
#include "debugger/travel/cycle_sites.h"

namespace mpirr::debugger {

class ControlFlow {
 public:
  ControlFlow(CycleSites& code, Image& image) : code_(code), image_(image) {}

  const Instruction& at(Address pc);
  // Code may have been loaded, or patched by rr.
  void forget() { known_.clear(); }

  // The blocks that may run just before `pc`, or that which holds it. A function is entered from the block that ends at
  // `return_address`. Computed jumps, longjmp, exceptions and signals are not seen.
  std::set<Address> blocks_before(Address pc, Address return_address);
  // The blocks of the function around `pc`: all, or those that may leave it other than by a call.
  const std::set<Address>& blocks_of(Address pc) { return function_at(pc).blocks; }
  std::set<Address> exits_of(Address pc);

  // Also true for code in no known function.
  bool is_entry(Address pc);
  bool follows_call(Address pc);
  // Whether it soon jumps on, as in a procedure linkage table.
  bool is_stub(Address pc);

 private:
  struct Function {
    Span span;
    std::vector<Instruction> instructions;
    std::set<Address> blocks;

    Address block_of(Address pc) const { return *std::prev(blocks.upper_bound(pc)); }
  };

  const Function& function_at(Address pc);

  CycleSites& code_;
  Image& image_;
  std::map<Address, Instruction> known_;
  std::map<Address, Function> functions_;
};

}  // namespace mpirr::debugger
