#include "debugger/travel/control_flow.h"

#include <algorithm>

namespace mpirr::debugger {

const Instruction& ControlFlow::at(Address pc) {
  const auto known = known_.find(pc);
  return known != known_.end() ? known->second
                               : known_[pc] = decode_instruction(pc, code_.read(pc, kLongestInstruction));
}

const ControlFlow::Function& ControlFlow::function_at(Address pc) {
  if (const auto after = functions_.upper_bound(pc); after != functions_.begin()) {
    if (const Function& known = std::prev(after)->second; known.span.holds(pc)) return known;
  }
  static const Function kUnknown;
  const Span span = image_.function_at(pc);
  const std::string bytes = span.holds(pc) ? code_.read(span.begin, span.size()) : "";
  if (bytes.empty()) return kUnknown;

  Function& function = functions_[span.begin] = {.span = span};
  std::set<Address> targets;
  bool starts_block = true, is_unreachable = false;
  for (Address address = span.begin; address < span.begin + bytes.size();) {
    const Instruction instruction = decode_instruction(address, std::string_view(bytes).substr(address - span.begin));
    if (instruction.size == 0) break;
    function.instructions.push_back(instruction);
    address = instruction.next();
    // The padding after a jump of rr's may be the middle of an instruction at an earlier time.
    if (is_unreachable && instruction.is_padding) continue;
    if (starts_block) function.blocks.insert(instruction.address);
    if (span.holds(instruction.target)) targets.insert(instruction.target);
    starts_block = instruction.flow != Instruction::Flow::Straight;
    is_unreachable = instruction.flow == Instruction::Flow::Jump || instruction.flow == Instruction::Flow::Return;
  }
  for (const Instruction& instruction : function.instructions) {
    if (targets.contains(instruction.address)) function.blocks.insert(instruction.address);
  }
  return function;
}

std::set<Address> ControlFlow::blocks_before(Address pc, Address return_address) {
  const Function& function = function_at(pc);
  if (!function.blocks.empty() && !function.blocks.contains(pc)) return {function.block_of(pc)};
  std::set<Address> blocks;
  for (const Instruction& instruction : function.instructions) {
    const bool falls_through =
        instruction.next() == pc && instruction.flow != Instruction::Flow::Return &&
        (instruction.flow != Instruction::Flow::Jump || !function.span.holds(instruction.target));
    if (falls_through || instruction.target == pc) blocks.insert(function.block_of(instruction.address));
  }
  if (is_entry(pc)) {
    const Function& caller = function_at(return_address - 1);
    if (!caller.blocks.empty()) blocks.insert(caller.block_of(return_address - 1));
  }
  return blocks;
}

bool ControlFlow::is_entry(Address pc) {
  const Function& function = function_at(pc);
  return function.blocks.empty() || function.span.begin == pc;
}

bool ControlFlow::follows_call(Address pc) {
  return std::ranges::any_of(function_at(pc).instructions, [&](const Instruction& instruction) {
    return instruction.next() == pc && instruction.flow == Instruction::Flow::Call;
  });
}

std::set<Address> ControlFlow::exits_of(Address pc) {
  const Function& function = function_at(pc);
  std::set<Address> blocks;
  for (const Instruction& instruction : function.instructions) {
    const bool may_leave =
        instruction.flow != Instruction::Flow::Straight && instruction.flow != Instruction::Flow::Call;
    if (may_leave && !function.span.holds(instruction.target)) blocks.insert(function.block_of(instruction.address));
  }
  return blocks;
}

bool ControlFlow::is_stub(Address pc) {
  const Instruction& first = at(pc);
  return first.flow == Instruction::Flow::Jump ||
         (first.flow == Instruction::Flow::Straight && at(first.next()).flow == Instruction::Flow::Jump);
}

}  // namespace mpirr::debugger
