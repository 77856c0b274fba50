#include "rr/shim/stretch.h"

namespace {

using mpirr::x86::Instruction;

constexpr size_t kMostDecodedAtOnce = 2000;
constexpr unsigned kEndbr = 0x0f1e;

bool is_return(const Instruction& instruction) { return instruction.opcode / 2 == 0xc2 / 2; }

// The `push` of the stub that all imports pass at their first call, which has no line to name.
bool binds_import(const Instruction& instruction) { return instruction.is_push && instruction.operand->is_relative; }

// After a call, these suggest that it never returns, and that the function has ended.
bool lies_between_functions(const Instruction& next) {
  return next.opcode == 0x90 || next.opcode == 0x0f1f || next.opcode == kEndbr;
}

}  // namespace

bool Stretch::survey(uint64_t start, bool is_outward) {
  if (kind_of(start) == Code::kNone) return false;
  const size_t known = seen_.size();
  const unsigned outward = is_outward ? kOutward : 0U;
  Traps traps;
  std::vector<uint64_t> open{start};
  while (!open.empty() && seen_.size() < known + kMostDecodedAtOnce) {
    const uint64_t address = open.back();
    open.pop_back();
    const auto instruction = seen_.contains(address) ? std::nullopt : stepper_.instruction_at(address);
    if (!instruction) continue;
    seen_[address] = instruction->end;
    stepper_.unplant(address + 1, instruction->end);
    follow(address, *instruction, outward, open, traps);
  }
  for (const uint64_t address : open) traps[address] |= kEntry | outward;
  for (const auto& [address, purposes] : traps) add_trap(address, purposes);
  return seen_.size() != known;
}

void Stretch::follow(uint64_t address, const Instruction& instruction, unsigned outward, std::vector<uint64_t>& open,
                     Traps& traps) {
  const Code code = kind_of(address);
  const uint64_t target = fixed_target(instruction);
  const uint64_t callee = instruction.is_call && target != 0 ? past_import_stub(target) : 0;
  const bool leads_away = instruction.is_call || instruction.is_computed_jump;
  // Of other libraries, only the way back to the program is of interest.
  if (leads_away && target == 0 && (code != Code::kOther || outward != 0))
    traps[address] |= kComputed | (instruction.is_call ? 0 : outward);
  // Between two locks there may be nothing but the calls that take them.
  const bool calls_import = callee != 0 && callee != instruction.target;
  const bool may_share = leads_away ? calls_import : Stepper::may_share(instruction) && !binds_import(instruction);
  if (code == Code::kProgram && may_share && is_site_(address)) traps[address] |= kSite;
  if (is_return(instruction) && outward != 0) traps[address] |= kReturn;

  if (callee != 0) {
    if (kind_of(callee) != Code::kOther && !seen_.contains(callee)) traps[callee] |= kEntry;
  } else if (target != 0 && (outward != 0 || kind_of(target) != Code::kOther)) {
    open.push_back(target);
  }
  const auto after_call = instruction.is_call ? stepper_.instruction_at(instruction.end) : std::nullopt;
  if (after_call && lies_between_functions(*after_call)) {
    traps[instruction.end] |= kEntry | outward;
  } else if (instruction.goes_on) {
    open.push_back(instruction.end);
  }
}

// One through the table of imports is as good as direct.
uint64_t Stretch::fixed_target(const Instruction& instruction) {
  const auto& operand = instruction.operand;
  if (!(instruction.is_call || instruction.is_computed_jump) || !operand || !operand->is_relative)
    return instruction.target;
  const uint64_t target = stepper_.word_at(operand->displacement).value_or(0);
  return target != 0 && kind_of(target) != Code::kNone ? target : 0;
}

uint64_t Stretch::past_import_stub(uint64_t address) {
  std::optional<Instruction> first = stepper_.instruction_at(address);
  if (first && first->opcode == kEndbr) first = stepper_.instruction_at(first->end);
  const uint64_t target = first && first->is_computed_jump ? fixed_target(*first) : 0;
  return target != 0 ? target : address;
}

void Stretch::add_trap(uint64_t address, unsigned purposes) {
  // glibc jumps into an instruction to skip its `lock`, and a patch for the cycle counter reaches into the next.
  const auto next = seen_.lower_bound(address);
  if (next != seen_.begin() && std::prev(next)->second > address) return;
  purposes_[address] |= purposes;
  stepper_.plant(address);
}

unsigned Stretch::take_purposes(uint64_t address) {
  stepper_.unplant(address, address + 1);
  const auto found = purposes_.extract(address);
  return found ? found.mapped() : 0;
}
