#include "debugger/travel/condition.h"

#include <algorithm>

namespace mpirr::debugger {
namespace {

// From the appendix "The GDB Agent Expression Mechanism" of gdb's manual.
enum class Op : uint8_t {
  Add = 0x02,
  Subtract,
  Multiply,
  DivideSigned,
  DivideUnsigned,
  RemainderSigned,
  RemainderUnsigned,
  ShiftLeft,
  ShiftRightSigned,
  ShiftRightUnsigned,
  Not = 0x0e,
  And,
  Or,
  Xor,
  Complement,
  Equal,
  LessSigned,
  LessUnsigned,
  SignExtend,
  Load8,
  Load16,
  Load32,
  Load64,
  IfGoto = 0x20,
  Goto,
  Const8,
  Const16,
  Const32,
  Const64,
  Register,
  End,
  Duplicate,
  Pop,
  ZeroExtend,
  Swap,
};

struct CannotEvaluate {};

uint64_t combine(Op op, uint64_t a, uint64_t b) {
  const auto signed_a = static_cast<int64_t>(a), signed_b = static_cast<int64_t>(b);
  if (op >= Op::DivideSigned && op <= Op::RemainderUnsigned && (b == 0 || signed_b == -1)) throw CannotEvaluate();
  switch (op) {
    case Op::Add: return a + b;
    case Op::Subtract: return a - b;
    case Op::Multiply: return a * b;
    case Op::DivideSigned: return signed_a / signed_b;
    case Op::DivideUnsigned: return a / b;
    case Op::RemainderSigned: return signed_a % signed_b;
    case Op::RemainderUnsigned: return a % b;
    case Op::ShiftLeft: return a << b % 64;
    case Op::ShiftRightSigned: return signed_a >> b % 64;
    case Op::ShiftRightUnsigned: return a >> b % 64;
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::Equal: return a == b ? 1 : 0;
    case Op::LessSigned: return signed_a < signed_b ? 1 : 0;
    case Op::LessUnsigned: return a < b ? 1 : 0;
    default: throw CannotEvaluate();
  }
}

class Evaluation {
 public:
  Evaluation(std::string_view bytecode, const Registers& registers, Machine& machine)
      : bytecode_(bytecode), registers_(registers), machine_(machine) {}

  uint64_t result() {
    for (Op op{}; (op = static_cast<Op>(operand(1))) != Op::End;) execute(op);
    return pop();
  }

 private:
  static size_t width(Op op, Op first) { return size_t{1} << (static_cast<int>(op) - static_cast<int>(first)); }

  void execute(Op op) {
    if (op >= Op::Const8 && op <= Op::Const64) return push(operand(width(op, Op::Const8)));
    if (op >= Op::Load8 && op <= Op::Load64) return push(load(pop(), width(op, Op::Load8)));
    switch (op) {
      case Op::Not: return push(pop() == 0 ? 1 : 0);
      case Op::Complement: return push(~pop());
      case Op::SignExtend: return extend<int64_t>();
      case Op::ZeroExtend: return extend<uint64_t>();
      case Op::Register: return push(general_register(operand(2)));
      case Op::IfGoto: return jump_if(pop() != 0);
      case Op::Goto: return jump_if(true);
      case Op::Pop: return static_cast<void>(pop());
      default: break;
    }
    const uint64_t top = pop();
    if (op == Op::Duplicate) return static_cast<void>(stack_.insert(stack_.end(), {top, top}));
    const uint64_t below = pop();
    if (op == Op::Swap) return static_cast<void>(stack_.insert(stack_.end(), {top, below}));
    push(combine(op, below, top));
  }

  uint64_t operand(size_t size) {
    if (next_ + size > bytecode_.size()) throw CannotEvaluate();
    uint64_t value = 0;
    for (const unsigned char byte : bytecode_.substr(std::exchange(next_, next_ + size), size))
      value = value << 8 | byte;
    return value;
  }

  void push(uint64_t value) { stack_.push_back(value); }

  uint64_t pop() {
    if (stack_.empty()) throw CannotEvaluate();
    const uint64_t top = stack_.back();
    stack_.pop_back();
    return top;
  }

  template <typename Integer>
  void extend() {
    const uint64_t unused = 64 - std::clamp<uint64_t>(operand(1), 1, 64);
    push(static_cast<Integer>(pop() << unused) >> unused);
  }

  // gdb only jumps forward, so an evaluation ends.
  void jump_if(bool condition) {
    const uint64_t target = operand(2);
    if (target < next_) throw CannotEvaluate();
    if (condition) next_ = target;
  }

  uint64_t general_register(uint64_t number) const {
    if (number * 8 > Registers::kRip) throw CannotEvaluate();
    return registers_.word(number * 8);
  }

  uint64_t load(Address address, size_t size) {
    uint64_t value = 0;
    if (machine_.read(address, size).copy(reinterpret_cast<char*>(&value), size) != size) throw CannotEvaluate();
    return value;
  }

  std::string_view bytecode_;
  const Registers& registers_;
  Machine& machine_;
  size_t next_ = 0;
  std::vector<uint64_t> stack_;
};

}  // namespace

bool may_hold(std::string_view bytecode, const Registers& registers, Machine& machine) try {
  return Evaluation(bytecode, registers, machine).result() != 0;
} catch (const CannotEvaluate&) {
  return true;
}

}  // namespace mpirr::debugger
