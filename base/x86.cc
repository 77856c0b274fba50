#include "base/x86.h"

#include <cstring>
#include <string_view>

namespace mpirr::x86 {
namespace {

// What follows each opcode.
//   .  nothing           m  ModRM             b  1 byte    w  2 bytes      z  4 bytes, or 2 with a size prefix
//   B  ModRM and b       Z  ModRM and z       e  3 bytes   o  an address   v  z, or 8 bytes with REX.W
//   j  a short branch    J  a near branch     p  a prefix  x  no compiler's, or an escape
// int3 is among the last, as it may be a debugger's, in place of any other.
constexpr std::string_view kOneByteForms =
    "mmmmbzxxmmmmbzxx"
    "mmmmbzxxmmmmbzxx"
    "mmmmbzpxmmmmbzpx"
    "mmmmbzpxmmmmbzpx"
    "pppppppppppppppp"
    "................"
    "xxxmppppzZbB...."
    "jjjjjjjjjjjjjjjj"
    "BZxBmmmmmmmmmmmm"
    "..........x....."
    "oooo....bz......"
    "bbbbbbbbvvvvvvvv"
    "BBw.xxBZe.xxxbxx"
    "mmmmxxx.mmmmmmmm"
    "jjjjbbbbJJxj...."
    "pxpp..mm......mm";
constexpr std::string_view kTwoByteForms =
    "mmmmx.xxxxx.xmxx"
    "mmmmmmmmmmmmmmmm"
    "xxxxxxxxmmmmmmmm"
    "x.x.xxxxxxxxxxxx"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "BBBBmmm.xxxxmmmm"
    "JJJJJJJJJJJJJJJJ"
    "mmmmmmmmmmmmmmmm"
    "...mBmxx..xmBmmm"
    "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmx";

class Decoder {
 public:
  Decoder(std::span<const uint8_t> bytes, uintptr_t address)
      : bytes_(bytes.data()), start_(address), next_(address), limit_(address + bytes.size()) {}

  std::optional<Instruction> decode() {
    char form = take_opcode();
    const unsigned extension = peek() >> 3 & 7;
    if (form == 'x' || (opcode_ == 0x8f && extension != 0)) return std::nullopt;  // The second is AMD's XOP.
    if (form == 'J' && is_short_ && !is_wide_) return std::nullopt;  // AMD and Intel disagree on its length.
    if ((opcode_ == 0xf6 || opcode_ == 0xf7) && extension < 2) form = opcode_ == 0xf6 ? 'B' : 'Z';

    Instruction instruction;
    if (form == 'm' || form == 'B' || form == 'Z') instruction.table = take_operand();
    if (form == 'j' || form == 'J') {
      const int64_t distance = form == 'j' ? take<int8_t>() : take<int32_t>();
      instruction.target = next_ + distance;
    }
    instruction.end = next_ + immediate_size(form);
    instruction.mentions[0] = displacement_ + (operand_ && operand_->is_relative ? instruction.end : 0);
    if (immediate_size(form) >= 4)
      instruction.mentions[1] = immediate_size(form) == 4 ? take<int32_t>() : take<int64_t>();
    instruction.is_call = opcode_ == 0xe8 || (opcode_ == 0xff && extension == 2);
    instruction.is_branch = (opcode_ & ~15U) == 0x70 || (opcode_ & ~15U) == 0x0f80;
    instruction.is_pause = opcode_ == 0x90 && is_repeated_;
    instruction.is_push = opcode_ == 0xff && extension == 6 && operand_;
    instruction.opcode = opcode_;
    instruction.operand = operand_;
    if (operand_) instruction.operand->displacement = instruction.mentions[0];
    if (operand_ && !is_locked_ && updates_operand(extension))
      instruction.updated_size = opcode_ % 2 == 0 ? 1 : is_wide_ ? 8 : is_short_ ? 2 : 4;
    instruction.is_movable = stays_in_frame_ && is_move_or_shift();
    instruction.is_computed_jump = opcode_ == 0xff && (extension == 4 || extension == 5);
    instruction.goes_on = !instruction.is_computed_jump && !ends_flow();
    return instruction.end <= limit_ ? std::optional(instruction) : std::nullopt;
  }

 private:
  [[nodiscard]] unsigned peek() const { return next_ < limit_ ? bytes_[next_ - start_] : 0; }

  template <typename Value = uint8_t>
  Value take() {
    next_ += sizeof(Value);
    Value value = 0;
    if (next_ <= limit_) std::memcpy(&value, bytes_ + (next_ - sizeof value - start_), sizeof value);
    return value;
  }

  // Returns its form.
  char take_opcode() {
    for (opcode_ = take(); kOneByteForms[opcode_] == 'p'; opcode_ = take()) {
      is_short_ |= opcode_ == 0x66;
      has_short_address_ |= opcode_ == 0x67;
      is_wide_ = (opcode_ & 0xf8) == 0x48;
      has_high_base_ = (opcode_ & 0xf1) == 0x41;
      has_high_index_ = (opcode_ & 0xf2) == 0x42;
      is_locked_ |= opcode_ == 0xf0;
      is_repeated_ |= opcode_ == 0xf3;
      is_thread_local_ |= opcode_ == 0x64;
    }
    if (opcode_ == 0xc5 || opcode_ == 0xc4 || opcode_ == 0x62) return take_vector_opcode();
    if (opcode_ != 0x0f) return kOneByteForms[opcode_];
    const unsigned second = take();
    opcode_ = 0x0f00 | second;
    if (second != 0x38 && second != 0x3a) return kTwoByteForms[second];
    take();
    return second == 0x38 ? 'm' : 'B';
  }

  // VEX and EVEX.
  char take_vector_opcode() {
    const unsigned map = opcode_ == 0xc5 ? 1 : peek() & (opcode_ == 0xc4 ? 31 : 7);
    has_high_base_ = opcode_ != 0xc5 && (peek() & 0x20) == 0;
    has_high_index_ = opcode_ != 0xc5 && (peek() & 0x40) == 0;
    next_ += opcode_ == 0xc5 ? 1 : opcode_ == 0xc4 ? 2 : 3;
    const unsigned last = take();
    opcode_ = 0x10000 | map << 8 | last;
    if (map == 1) return kTwoByteForms[last] == 'B' ? 'B' : last == 0x77 ? '.' : 'm';
    return map == 3 ? 'B' : map == 2 || map == 5 || map == 6 ? 'm' : 'x';
  }

  // Returns the address in `lea table(%rip)` or `table(,%index)`, or 0.
  uintptr_t take_operand() {
    const unsigned modrm = take(), mode = modrm >> 6;
    stays_in_frame_ = mode == 3 || (!has_high_base_ && (modrm % 8 == 4 ? peek() == 0x24 : mode != 0 && modrm % 8 == 5));
    if (mode == 3) return 0;
    const bool has_index = modrm % 8 == 4;
    const unsigned parts = has_index ? take() : modrm;
    const bool has_base = mode != 0 || parts % 8 != 5;
    const unsigned index = parts / 8 % 8 + (has_high_index_ ? 8 : 0);
    operand_ = {.scale = 1U << parts / 64, .is_thread_local = is_thread_local_};
    if (has_base) operand_->base = parts % 8 + (has_high_base_ ? 8 : 0);
    if (has_index && index != 4) operand_->index = index;
    displacement_ = mode == 1 ? take<int8_t>() : mode == 2 || !has_base ? take<int32_t>() : 0;
    if (has_base) return 0;
    operand_->is_relative = !has_index;
    return has_index ? displacement_ : opcode_ == 0x8d ? next_ + displacement_ : 0;
  }

  [[nodiscard]] unsigned immediate_size(char form) const {
    const unsigned word = is_short_ && !is_wide_ ? 2 : 4;
    switch (form) {
      case 'b':
      case 'B': return 1;
      case 'w': return 2;
      case 'e': return 3;
      case 'z':
      case 'Z': return word;
      case 'v': return is_wide_ ? 8 : word;
      case 'o': return has_short_address_ ? 4 : 8;
      default: return 0;
    }
  }

  // add, or, adc, sbb, and, sub, xor, inc and dec.
  [[nodiscard]] bool updates_operand(unsigned extension) const {
    return (opcode_ < 0x38 && opcode_ % 8 < 2) || (opcode_ >= 0x80 && opcode_ <= 0x83 && extension != 7) ||
           (opcode_ / 2 == 0xfe / 2 && extension < 2);
  }

  // What compilers put after an rdtsc.
  [[nodiscard]] bool is_move_or_shift() const {
    return opcode_ == 0x89 || opcode_ == 0x8b || opcode_ == 0xc1 || opcode_ == 0x0f10;
  }

  // ret, jmp, hlt and ud2.
  [[nodiscard]] bool ends_flow() const {
    return opcode_ == 0xc2 || opcode_ == 0xc3 || opcode_ == 0xe9 || opcode_ == 0xeb || opcode_ == 0xf4 ||
           opcode_ == 0x0f0b;
  }

  const uint8_t* bytes_;
  uintptr_t start_;
  uintptr_t next_;
  uintptr_t limit_;
  unsigned opcode_ = 0;
  int64_t displacement_ = 0;
  bool stays_in_frame_ = false;
  bool is_short_ = false;
  bool is_wide_ = false;
  bool has_high_base_ = false;
  bool has_high_index_ = false;
  bool has_short_address_ = false;
  bool is_locked_ = false;
  bool is_repeated_ = false;
  bool is_thread_local_ = false;
  std::optional<Operand> operand_;
};

}  // namespace

std::optional<Instruction> decode(std::span<const uint8_t> bytes, uintptr_t address) {
  return Decoder(bytes, address).decode();
}

}  // namespace mpirr::x86
