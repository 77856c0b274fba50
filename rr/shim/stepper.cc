#include "rr/shim/stepper.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <string>
#include <tuple>

#include "base/interpose.h"

using mpirr::x86::Instruction;

long trace(__ptrace_request request, pid_t thread, void* data, size_t address) {
  return MPIRR_LIBC(ptrace)(request, thread, address, data);
}

int await_stop(pid_t thread) {
  siginfo_t change{};
  TEMP_FAILURE_RETRY(MPIRR_LIBC(waitid)(P_PID, thread, &change, WSTOPPED | WEXITED | WNOWAIT | __WALL));
  return change.si_code == CLD_TRAPPED ? change.si_status : 0;
}

int signal_code_of(pid_t thread) {
  siginfo_t info{};
  return trace(PTRACE_GETSIGINFO, thread, &info) == 0 ? info.si_code : 0;
}

bool is_between_instructions(pid_t thread) {
  constexpr int64_t kFirstRestart = -516, kLastRestart = -512;
  user_regs_struct registers{};
  if (is_at_ptrace_event(thread) || trace(PTRACE_GETREGS, thread, &registers) != 0) return false;
  const auto result = static_cast<int64_t>(registers.rax);
  return static_cast<int64_t>(registers.orig_rax) < 0 ||
         (result != -ENOSYS && (result < kFirstRestart || result > kLastRestart));
}

Stepper::Stepper(pid_t thread)
    : thread_(thread), memory_(open(("/proc/" + std::to_string(thread) + "/mem").c_str(), O_RDWR | O_CLOEXEC)) {}

Stepper::~Stepper() {
  unplant(0, UINT64_MAX);
  close(memory_);
}

void Stepper::look() { trace(PTRACE_GETREGS, thread_, &registers_); }

std::span<const uint8_t> Stepper::code_from(uint64_t address) {
  constexpr uint64_t kPiece = 1024;
  const uint64_t start = address - address % kPiece;
  const auto [piece, is_new] = pieces_.try_emplace(start);
  std::vector<uint8_t>& bytes = piece->second;
  if (is_new) {
    bytes.resize(kPiece + mpirr::x86::kLongestInstruction);
    bytes.resize(std::max<ssize_t>(pread(memory_, bytes.data(), bytes.size(), start), 0));
    for (auto trap = planted_.lower_bound(start); trap != planted_.lower_bound(start + bytes.size()); ++trap)
      bytes[trap->first - start] = trap->second;
  }
  return std::span(bytes).subspan(std::min(address - start, bytes.size()));
}

std::optional<Instruction> Stepper::instruction_at(uint64_t address) {
  return mpirr::x86::decode(code_from(address), address);
}

std::optional<uint64_t> Stepper::word_at(uint64_t address) const {
  uint64_t word = 0;
  return pread(memory_, &word, sizeof word, address) == sizeof word ? std::optional(word) : std::nullopt;
}

uint64_t Stepper::address_in(const Instruction& instruction) const {
  const user_regs_struct& r = registers_;
  const std::array values = {r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi,
                             r.r8,  r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15};
  const mpirr::x86::Operand& operand = instruction.operand.value();
  return operand.displacement + (operand.base ? values[*operand.base] : 0) +
         (operand.index ? values[*operand.index] * operand.scale : 0) + (operand.is_thread_local ? r.fs_base : 0);
}

bool Stepper::may_share(const Instruction& instruction) {
  constexpr unsigned kRsp = 4, kRbp = 5, kLea = 0x8d, kLongNop = 0x0f1f;
  const auto& operand = instruction.operand;
  return operand && instruction.opcode != kLea && instruction.opcode != kLongNop && !operand->is_thread_local &&
         operand->base != kRsp && (operand->base != kRbp || static_cast<int64_t>(operand->displacement) >= 0);
}

bool Stepper::can_step(const Instruction& instruction) {
  constexpr std::array kOpcodes = {0x0f05U, 0xcdU, 0x9cU, 0x9dU};  // syscall, int, pushf and popf.
  return std::ranges::count(kOpcodes, instruction.opcode) == 0;
}

bool Stepper::step() {
  const int stop = trace(PTRACE_SINGLESTEP, thread_) == 0 ? await_stop(thread_) : 0;
  if (stop != SIGTRAP || signal_code_of(thread_) != TRAP_TRACE) return false;
  look();
  return true;
}

void Stepper::plant(uint64_t address) {
  constexpr uint8_t kInt3 = 0xcc;
  const std::span<const uint8_t> code = code_from(address);
  if (!code.empty() && !is_planted(address) && pwrite(memory_, &kInt3, 1, address) == 1)
    planted_.emplace(address, code[0]);
}

void Stepper::unplant(uint64_t begin, uint64_t end) {
  for (auto trap = planted_.lower_bound(begin); trap != planted_.end() && trap->first < end;
       trap = planted_.erase(trap))
    std::ignore = pwrite(memory_, &trap->second, 1, trap->first);
}

void Stepper::back_off_trap() {
  --registers_.rip;
  unplant(registers_.rip, registers_.rip + 1);
  trace(PTRACE_SETREGS, thread_, &registers_);
}

bool Stepper::send(mpirr::rr::SwitchOrder order, pid_t process) {
  uint64_t blocked = UINT64_MAX;
  trace(PTRACE_GETSIGMASK, thread_, &blocked, sizeof blocked);
  if ((blocked >> (mpirr::rr::kSwitchSignal - 1) & 1) != 0) return false;
  order.sender = getpid();
  siginfo_t info{};
  std::memcpy(&info, &order, sizeof order);
  return syscall(SYS_rt_tgsigqueueinfo, process, thread_, order.signal, &info) == 0 && trace(PTRACE_CONT, thread_) == 0;
}
