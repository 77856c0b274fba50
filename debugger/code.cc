#include "debugger/code.h"

#include <capstone/capstone.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/error.h"

namespace mpirr::debugger {
namespace {

using Flow = Instruction::Flow;

constexpr size_t kLongestInstruction = 15;

Flow flow_of(csh decoder, const cs_insn& decoded) {
  if (cs_insn_group(decoder, &decoded, CS_GRP_RET)) return Flow::Return;
  if (cs_insn_group(decoder, &decoded, CS_GRP_CALL)) return Flow::Call;
  if (decoded.id == X86_INS_JMP) return Flow::Jump;
  const bool branches =
      cs_insn_group(decoder, &decoded, CS_GRP_JUMP) || cs_insn_group(decoder, &decoded, CS_GRP_BRANCH_RELATIVE);
  return branches ? Flow::Branch : Flow::Straight;
}

// Its only memory is a variable of the program or the frame. In optimised code rbp may be any pointer, but is seldom
// one with a negative offset.
bool touches_only_safe_memory(const cs_x86& details) {
  return std::ranges::all_of(std::span(details.operands, details.op_count), [](const cs_x86_op& operand) {
    const x86_op_mem& memory = operand.mem;
    return operand.type != X86_OP_MEM ||
           (memory.index == X86_REG_INVALID && (memory.base == X86_REG_RIP || memory.base == X86_REG_RSP ||
                                                (memory.base == X86_REG_RBP && memory.disp < 0)));
  });
}

constexpr std::array kPlainInstructions{X86_INS_MOV,   X86_INS_MOVABS, X86_INS_MOVZX, X86_INS_MOVSXD, X86_INS_MOVSS,
                                        X86_INS_MOVSD, X86_INS_MOVQ,   X86_INS_ADD,   X86_INS_SUB,    X86_INS_AND,
                                        X86_INS_OR,    X86_INS_XOR,    X86_INS_CMP,   X86_INS_TEST,   X86_INS_PXOR,
                                        X86_INS_POP,   X86_INS_LEAVE,  X86_INS_CDQE,  X86_INS_ENDBR64};

// Capstone 4 knows only some of AVX-512. All of it has one form, and none of it jumps.
uint32_t vector_instruction_size(std::string_view bytes) {
  const auto byte = [&](size_t index) { return index < bytes.size() ? static_cast<uint8_t>(bytes[index]) : 0U; };
  const unsigned prefix = byte(0) == 0x62 ? 4 : byte(0) == 0xc4 ? 3 : byte(0) == 0xc5 ? 2 : 0;
  if (prefix == 0) return 0;
  const unsigned map = prefix == 2 ? 1 : byte(1) & 7, opcode = byte(prefix);
  const unsigned mode = byte(prefix + 1) >> 6, operand = byte(prefix + 1) & 7;
  const bool has_index = mode != 3 && operand == 4;
  const bool has_no_base = mode == 0 && (has_index ? byte(prefix + 2) & 7 : operand) == 5;
  const unsigned displacement = mode == 1 ? 1 : mode == 2 || has_no_base ? 4 : 0;
  const bool has_immediate = map == 3 || (map == 1 && ((opcode & 0xfc) == 0x70 || (opcode >= 0xc2 && opcode <= 0xc6)));
  return prefix + 2 + (has_index ? 1 : 0) + displacement + (has_immediate ? 1 : 0);
}

}  // namespace

Code::Code(Machine& machine, Image& image) : machine_(machine), image_(image) {
  if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder_) != CS_ERR_OK) throw Error("this Capstone library lacks x86");
  cs_option(decoder_, CS_OPT_DETAIL, CS_OPT_ON);
}

Code::~Code() { cs_close(&decoder_); }

Instruction Code::decode(Address address, std::string_view bytes) const {
  Instruction instruction{.address = address};
  cs_insn* decoded = nullptr;
  if (cs_disasm(decoder_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), address, 1, &decoded) != 1) {
    instruction.size = vector_instruction_size(bytes);
    return instruction;
  }
  const cs_x86& details = decoded->detail->x86;
  const std::string_view mnemonic = decoded->mnemonic;
  instruction.size = decoded->size;
  instruction.flow = flow_of(decoder_, *decoded);
  if (instruction.flow != Flow::Straight && details.op_count == 1 && details.operands[0].type == X86_OP_IMM) {
    instruction.target = details.operands[0].imm;
  }
  instruction.is_padding = decoded->id == X86_INS_NOP;
  instruction.is_repeated = mnemonic.starts_with("rep") && instruction.flow == Flow::Straight;
  instruction.is_harmless =
      instruction.is_padding || decoded->id == X86_INS_LEA ||
      (instruction.target != 0 && instruction.flow != Flow::Call) ||
      (std::ranges::count(kPlainInstructions, decoded->id) > 0 && touches_only_safe_memory(details));
  cs_free(decoded, 1);
  return instruction;
}

const Instruction& Code::at(Address pc) {
  const auto known = known_.find(pc);
  return known != known_.end() ? known->second : known_[pc] = decode(pc, machine_.read(pc, kLongestInstruction));
}

const Code::Function& Code::function_at(Address pc) {
  if (const auto after = functions_.upper_bound(pc); after != functions_.begin()) {
    if (const Function& known = std::prev(after)->second; known.span.holds(pc)) return known;
  }
  static const Function kUnknown;
  const Span span = image_.function_at(pc);
  const std::string bytes = span.holds(pc) ? machine_.read(span.begin, span.end - span.begin) : "";
  if (bytes.empty()) return kUnknown;

  Function& function = functions_[span.begin] = {.span = span};
  std::set<Address> targets;
  bool starts_block = true, is_unreachable = false;
  for (Address address = span.begin; address < span.begin + bytes.size();) {
    const Instruction instruction = decode(address, std::string_view(bytes).substr(address - span.begin));
    if (instruction.size == 0) break;
    function.instructions.push_back(instruction);
    address = instruction.next();
    // The padding after a jump of rr's may be the middle of an instruction at an earlier time.
    if (is_unreachable && instruction.is_padding) continue;
    if (starts_block) function.blocks.insert(instruction.address);
    if (span.holds(instruction.target)) targets.insert(instruction.target);
    starts_block = instruction.flow != Flow::Straight;
    is_unreachable = instruction.flow == Flow::Jump || instruction.flow == Flow::Return;
  }
  for (const Instruction& instruction : function.instructions) {
    if (targets.contains(instruction.address)) function.blocks.insert(instruction.address);
  }
  return function;
}

std::set<Address> Code::blocks_before(Address pc, Address return_address) {
  const Function& function = function_at(pc);
  if (!function.blocks.empty() && !function.blocks.contains(pc)) return {function.block_of(pc)};
  std::set<Address> blocks;
  for (const Instruction& instruction : function.instructions) {
    const bool falls_through = instruction.next() == pc && instruction.flow != Flow::Return &&
                               (instruction.flow != Flow::Jump || !function.span.holds(instruction.target));
    if (falls_through || instruction.target == pc) blocks.insert(function.block_of(instruction.address));
  }
  if (is_entry(pc)) {
    const Function& caller = function_at(return_address - 1);
    if (!caller.blocks.empty()) blocks.insert(caller.block_of(return_address - 1));
  }
  return blocks;
}

bool Code::is_entry(Address pc) {
  const Function& function = function_at(pc);
  return function.blocks.empty() || function.span.begin == pc;
}

bool Code::follows_call(Address pc) {
  return std::ranges::any_of(function_at(pc).instructions, [&](const Instruction& instruction) {
    return instruction.next() == pc && instruction.flow == Flow::Call;
  });
}

const std::set<Address>& Code::blocks_of(Address pc) { return function_at(pc).blocks; }

std::set<Address> Code::exits_of(Address pc) {
  const Function& function = function_at(pc);
  std::set<Address> blocks;
  for (const Instruction& instruction : function.instructions) {
    const bool may_leave = instruction.flow != Flow::Straight && instruction.flow != Flow::Call;
    if (may_leave && !function.span.holds(instruction.target)) blocks.insert(function.block_of(instruction.address));
  }
  return blocks;
}

bool Code::is_stub(Address pc) {
  const Instruction& first = at(pc);
  return first.flow == Flow::Jump || (first.flow == Flow::Straight && at(first.next()).flow == Flow::Jump);
}

}  // namespace mpirr::debugger
