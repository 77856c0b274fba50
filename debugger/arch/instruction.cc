#include "debugger/arch/instruction.h"

#include <capstone/capstone.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/error.h"

namespace mpirr::debugger {
namespace {

using Flow = Instruction::Flow;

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

csh open_decoder() {
  csh decoder = 0;
  if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder) != CS_ERR_OK) throw Error("this Capstone library lacks x86");
  cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
  return decoder;
}

}  // namespace

Instruction decode_instruction(Address address, std::string_view bytes) {
  static const csh kDecoder = open_decoder();
  Instruction instruction{.address = address};
  cs_insn* decoded = nullptr;
  if (cs_disasm(kDecoder, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), address, 1, &decoded) != 1) {
    instruction.size = vector_instruction_size(bytes);
    return instruction;
  }
  const cs_x86& details = decoded->detail->x86;
  const std::string_view mnemonic = decoded->mnemonic;
  instruction.size = decoded->size;
  instruction.flow = flow_of(kDecoder, *decoded);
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

}  // namespace mpirr::debugger
