// The whole run of a random x86 program, instruction by instruction, with the tables by which the debugger finds its
// functions and the journal's position. The rounds of its loops have the same registers and the same stack.
#pragma once

#include <elf.h>
#include <link.h>

#include <array>
#include <map>
#include <random>

#include "debugger/arch/instruction.h"
#include "debugger/machines/machine.h"
#include "journal/settings.h"

namespace mpirr::debugger {

class FakeRun {
 public:
  static constexpr Address kHeaders = 0x100, kCode = 0x1000, kData = 0x3000, kStackTop = 0x7000, kEnd = 0x8000;
  static constexpr Address kPosition = kData, kVariables = kData + 0x40, kOdometer = kData + 0x100;
  static constexpr size_t kVariableCount = 3, kSegmentCount = 4;

  // The rank just before an instruction, and what that does.
  struct Step {
    Address pc = 0, sp = 0;
    Address touched = 0;
    std::optional<uint64_t> written;
    bool changes = false;
    bool has_signal = false;  // It comes first, and is ignored.
  };

  FakeRun(uint32_t seed, size_t longest_loop) : random_(seed), longest_loop_(longest_loop) {
    std::vector<Address> functions{compile_mpi_call()};
    for (size_t count = 1 + below(4); count > 0; --count) functions.push_back(compile_function(functions));
    entry = next_;
    for (size_t count = 1 + below(3); count > 0; --count) emit_call(functions.back());
    emit({Op::Exit}, kSyscallInstruction);
    write_tables();
    execute();
  }

  std::string memory = std::string(kEnd, '\0');  // At the start.
  Address entry = 0;
  std::vector<Step> steps;       // The last ends the rank.
  std::vector<size_t> calls{0};  // By number: the step at which each has begun.

 private:
  struct Op {
    enum Kind { Nothing, Load, Store, Signal, Call, Return, Skip, Loop, Enter, Number, Odometer, Carry, Leave, Exit };

    Kind kind = Nothing;
    Address operand = 0;
    size_t rounds = 0, round = 0;
    Address next = 0;
  };
  static constexpr std::string_view kStoreCode = "\x89\x03";

  size_t below(size_t limit) { return random_() % limit; }

  template <typename Value>
  void put(Address address, const Value& value) {
    memcpy(&memory[address], &value, sizeof value);
  }

  Address emit(Op op, std::string_view bytes) {
    const Address address = std::exchange(next_, next_ + bytes.size());
    memory.replace(address, bytes.size(), bytes);
    op.next = next_;
    ops_[address] = op;
    return address;
  }
  void aim(Address jump, Address target) {
    Op& op = ops_[jump];
    op.operand = target;
    if (op.next - jump > 4) put(op.next - 4, static_cast<int32_t>(target - op.next));
  }
  void emit_call(Address function) { aim(emit({Op::Call}, "\xe8...."), function); }

  Address compile_mpi_call() {
    for (const Op::Kind kind : {Op::Enter, Op::Number, Op::Odometer, Op::Carry}) emit({kind}, kStoreCode);
    emit({Op::Store, kVariables}, kStoreCode);
    emit({Op::Leave}, kStoreCode);
    emit({Op::Return}, "\xc3");
    unwound_.push_back({kCode, next_});
    return kCode;
  }

  Address compile_function(const std::vector<Address>& callees) {
    const Address start = next_;
    compile_block(callees, 2);
    emit({Op::Return}, "\xc3");
    if (below(6) != 0) unwound_.push_back({start, next_});
    return start;
  }

  void compile_block(const std::vector<Address>& callees, int depth) {
    for (size_t count = 2 + below(5); count > 0; --count) {
      const Address variable = kVariables + 8 * below(kVariableCount), here = next_;
      const size_t choice = below(depth > 0 ? 14 : 9);
      if (choice < 2) emit({below(12) == 0 ? Op::Signal : Op::Nothing}, "\x90");
      if (choice == 2) emit({Op::Load, variable}, "\x8b\x03");
      if (choice == 3 || choice == 4) emit({Op::Store, variable}, kStoreCode);
      if (choice == 5) emit_call(callees.front());
      if (choice == 6 || choice == 7)
        emit_call(callees[callees.size() - 1 - below(std::min<size_t>(callees.size(), 2))]);
      if (choice == 8) emit({}, "\x48\x01\xc0");
      if (choice < 9) continue;
      if (choice < 11) emit({Op::Skip}, below(4) == 0 ? "\xff\xe0" : "\x0f\x85....");  // The first is a computed jump.
      compile_block(callees, depth - 1);
      if (choice < 11) aim(here, next_);
      if (choice >= 11)
        aim(emit({.kind = Op::Loop, .rounds = below(below(3) == 0 ? longest_loop_ : 5)}, "\x0f\x85...."), here);
    }
  }

  void write_tables() {
    constexpr Address kDynamic = 0x200, kDebug = 0x300, kLinks = 0x340, kHash = 0x400, kSymbols = 0x440, kNames = 0x500,
                      kUnwinding = 0x600, kDescriptions = 0x700;
    const auto segment = [](uint32_t type, uint32_t flags, Address begin, Address end) {
      return Elf64_Phdr{.p_type = type, .p_flags = flags, .p_vaddr = begin, .p_memsz = end - begin};
    };
    put(kHeaders, std::array<Elf64_Phdr, kSegmentCount>{
                      segment(PT_LOAD, PF_X, kCode, kData), segment(PT_LOAD, PF_W, kData, kOdometer),
                      segment(PT_DYNAMIC, 0, kDynamic, kDebug), segment(PT_GNU_EH_FRAME, 0, kUnwinding, kCode)});
    put(kDynamic,
        std::array<uint64_t, 8>{DT_DEBUG, kDebug, DT_GNU_HASH, kHash, DT_SYMTAB, kSymbols, DT_STRTAB, kNames});
    put(kDebug + offsetof(r_debug, r_map), kLinks);
    put(kDebug + offsetof(r_debug, r_brk), kData - 1);
    put(kLinks + offsetof(link_map, l_next), kLinks + sizeof(link_map));
    put(kLinks + sizeof(link_map), std::array<uint64_t, 3>{0, kNames + 64, kDynamic});
    put(kHash, std::array<uint32_t, 7>{1, 0, 0, 0, 0, 0, 1});  // One bucket, of two symbols.
    put(kSymbols,
        std::array{Elf64_Sym{.st_name = 0, .st_value = kPosition}, Elf64_Sym{.st_name = 32, .st_value = kOdometer}});
    put(kNames, "mpirr_position");
    put(kNames + 32, "mpirr_odometer");
    std::string_view(journal::kLibraryName).copy(&memory[kNames + 64], 64);
    put(kUnwinding + 8, static_cast<uint32_t>(unwound_.size()));
    for (size_t i = 0; i < unwound_.size(); ++i) {
      put(kUnwinding + 12 + 8 * i, static_cast<uint32_t>(unwound_[i].begin - kUnwinding));
      put(kUnwinding + 16 + 8 * i, static_cast<uint32_t>(kDescriptions + 16 * i - kUnwinding));
      put(kDescriptions + 16 * i + 12, static_cast<uint32_t>(unwound_[i].size()));
    }
  }

  void execute() {
    const size_t fuel = 12 * longest_loop_ + 1000;  // Beyond it, no loop goes round again.
    std::map<Address, uint64_t> words;
    for (Address pc = entry, sp = kStackTop; pc != 0;) {
      Op& op = ops_.at(pc);
      Step& step = steps.emplace_back(Step{.pc = pc, .sp = sp, .has_signal = op.kind == Op::Signal && below(3) == 0});
      const auto write = [&](Address address, uint64_t value) {
        step.touched = address;
        step.written = value;
        step.changes = std::exchange(words[address], value) != value;
      };
      const uint64_t call = calls.size() - 1;
      pc = op.next;
      switch (op.kind) {
        case Op::Load: step.touched = op.operand; break;
        case Op::Store: write(op.operand, below(3)); break;
        case Op::Call: write(sp -= 8, std::exchange(pc, op.operand)); break;
        case Op::Return: pc = words[std::exchange(sp, sp + 8)]; break;
        case Op::Skip: pc = below(2) == 0 ? op.operand : pc; break;
        case Op::Loop:
          op.round = op.round < op.rounds && steps.size() < fuel && call < 60000 ? op.round + 1 : 0;
          pc = op.round > 0 ? op.operand : pc;
          break;
        case Op::Enter: write(kPosition + 8, call + 1); break;
        case Op::Number:
          write(kPosition, call + 1);
          calls.push_back(steps.size());
          break;
        case Op::Odometer: write(kOdometer + 8 * (call % 256), call); break;
        case Op::Carry:
          if (call % 256 == 0) write(kOdometer + 8 * (256 + call / 256), call);
          break;
        case Op::Leave: write(kPosition + 8, 0); break;
        case Op::Exit: pc = 0; break;
        default: break;
      }
    }
  }

  std::mt19937 random_;
  size_t longest_loop_;
  Address next_ = kCode;
  std::map<Address, Op> ops_;
  std::vector<Span> unwound_;  // The functions that have unwinding tables.
};

}  // namespace mpirr::debugger
