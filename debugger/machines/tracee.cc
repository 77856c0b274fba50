#include "debugger/machines/tracee.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "debugger/arch/instruction.h"
#include "debugger/arch/native_registers.h"

namespace mpirr::debugger {
namespace {

constexpr char kBreakpointByte = '\xcc';

// -1 if the thread is gone.
int await_status(pid_t thread) {
  int status = -1;
  TEMP_FAILURE_RETRY(waitpid(thread, &status, __WALL));
  return status;
}

int ptrace_event(int status) { return status >> 16; }

Fd open_memory(pid_t pid) { return Fd(open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDWR | O_CLOEXEC)); }

bool put_bytes(const Fd& memory, Address address, std::string_view bytes) {
  return pwrite(memory.get(), bytes.data(), bytes.size(), static_cast<off_t>(address)) == std::ssize(bytes);
}

// A library may have been unloaded from under it.
void lift_breakpoint(const Fd& memory, Address address, char original) {
  if (read_at(memory.get(), address, 1) == std::string{kBreakpointByte}) put_bytes(memory, address, {&original, 1});
}

user_regs_struct general_registers(pid_t thread) {
  user_regs_struct registers{};
  ptrace(PTRACE_GETREGS, thread, nullptr, &registers);
  return registers;
}

unsigned long event_message(pid_t thread) {
  unsigned long message = 0;
  ptrace(PTRACE_GETEVENTMSG, thread, nullptr, &message);
  return message;
}

pid_t new_child_of(pid_t parent) {
  const auto child = static_cast<pid_t>(event_message(parent));
  await_status(child);
  return child;
}

}  // namespace

std::unique_ptr<Tracee> Tracee::start(const Launch& launch, ThreadId main_thread) {
  auto process = std::make_unique<Process>(launch);
  if (!WIFSTOPPED(await_status(process->pid()))) throw Error("{} ended as it started", launch.program.string());
  ptrace(PTRACE_SETOPTIONS, process->pid(), nullptr,
         PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEEXIT | PTRACE_O_TRACEEXEC);
  auto tracee = std::make_unique<Tracee>(process->pid(), main_thread);
  tracee->first_ = std::move(process);
  return tracee;
}

Tracee::Tracee(pid_t pid, ThreadId main_thread)
    : pid_(pid), main_thread_(main_thread), next_id_(main_thread + 1), memory_(open_memory(pid)) {
  threads_[pid].id = main_thread;
}

Tracee::~Tracee() {
  kill(pid_, SIGKILL);
  const auto reap = [](pid_t thread) {
    do {
      ptrace(PTRACE_CONT, thread, nullptr, nullptr);
    } while (WIFSTOPPED(await_status(thread)));
  };
  for (const pid_t thread : threads_of(pid_)) {
    if (thread != pid_) reap(thread);
  }
  if (!first_) reap(pid_);
  // Process reaps it, and would take a stop on the way out for its end.
  for (siginfo_t info{}; first_ && (info.si_code == 0 || info.si_code == CLD_TRAPPED);) {
    ptrace(PTRACE_CONT, pid_, nullptr, nullptr);
    if (waitid(P_PID, pid_, &info, WEXITED | WNOWAIT | __WALL) != 0) break;
  }
}

std::vector<ThreadId> Tracee::threads() const {
  std::vector<ThreadId> ids;
  for (const auto& [live, thread] : threads_) ids.insert(std::ranges::lower_bound(ids, thread.id), thread.id);
  return ids;
}

pid_t Tracee::live_thread(ThreadId id) const {
  const auto found = std::ranges::find(threads_, id, [](const auto& entry) { return entry.second.id; });
  return found != threads_.end() ? found->first : 0;
}

std::string Tracee::read(Address address, size_t size) const {
  std::string bytes = read_at(memory_.get(), address, size);
  for (auto at = breakpoints_.lower_bound(address); at != breakpoints_.end() && at->first - address < bytes.size();
       ++at) {
    bytes[at->first - address] = at->second;
  }
  return bytes;
}

bool Tracee::write(Address address, std::string_view bytes) {
  set_breakpoints({});
  return put_bytes(memory_, address, bytes);
}

void Tracee::set_breakpoints(const std::set<Address>& wanted) {
  std::erase_if(breakpoints_, [&](const auto& entry) {
    if (wanted.contains(entry.first)) return false;
    lift_breakpoint(memory_, entry.first, entry.second);
    return true;
  });
  for (const Address address : wanted) {
    if (breakpoints_.contains(address)) continue;
    const std::string original = read_at(memory_.get(), address, 1);
    if (!original.empty() && put_bytes(memory_, address, {&kBreakpointByte, 1})) breakpoints_[address] = original[0];
  }
}

// The kernel also goes back to a system call that a stop has interrupted, which it marks with one of its own errors.
bool Tracee::is_about_to_call_kernel(pid_t live) {
  constexpr int64_t kFirstRestartError = -516, kLastRestartError = -512;
  const user_regs_struct registers = general_registers(live);
  const auto result = static_cast<int64_t>(registers.rax);
  const bool restarts =
      static_cast<int64_t>(registers.orig_rax) >= 0 && result >= kFirstRestartError && result <= kLastRestartError;
  return restarts || read(registers.rip, 2) == kSyscallInstruction;
}

void Tracee::resume(const Resume& resume) {
  set_breakpoints(resume.breakpoints);
  pieces_.clear();
  for (const Watch& watch : resume.watches) std::ranges::copy(hardware_pieces(watch), std::back_inserter(pieces_));
  stepping_ = resume.step;
  is_pausing_ = false;
  // The others stand still for a step, unless it may wait for them.
  const pid_t stepped = resume.step ? live_thread(*resume.step) : 0;
  const bool is_alone = stepped != 0 && !is_about_to_call_kernel(stepped);
  for (auto& [live, thread] : threads_) {
    if (resume.drops_signal) thread.signal = 0;
    if ((!is_alone || live == stepped) && thread.unreported) {
      thread.is_running = true;  // For poll() to find.
      return;
    }
  }
  for (auto& [live, thread] : threads_) {
    if (!is_alone || live == stepped) restart_thread(live, thread);
  }
}

void Tracee::restart_thread(pid_t live, Thread& thread) {
  if (thread.pieces != pieces_ && !set_debug_registers(live, pieces_)) throw system_error("cannot set a watchpoint");
  thread.pieces = pieces_;
  thread.is_running = true;
  ptrace(stepping_ == thread.id ? PTRACE_SINGLESTEP : PTRACE_CONT, live, nullptr, std::exchange(thread.signal, 0));
}

void Tracee::restore_signal(pid_t live, int signal) {
  threads_[live].signal = signal == SIGTRAP || signal == SIGSTOP ? 0 : signal;
}

std::optional<Stop> Tracee::poll() {
  for (auto next = threads_.begin(); next != threads_.end();) {
    const pid_t live = next->first;
    Thread& thread = next->second;
    if (thread.is_running && thread.unreported) {
      thread.is_running = false;
      return std::exchange(thread.unreported, std::nullopt);
    }
    int status = -1;
    if (!thread.is_running || waitpid(live, &status, __WALL | WNOHANG) == 0) {
      ++next;
    } else if (const std::optional<Stop> stop = interpret(live, status)) {
      stop_all();
      return stop;
    } else {
      // A new thread starts too.
      for (auto& [other, state] : threads_) {
        if (!state.is_running && (other == live || state.id == next_id_ - 1) && !state.unreported) {
          restart_thread(other, state);
        }
      }
      next = threads_.begin();
    }
  }
  if (!is_pausing_) return std::nullopt;
  stop_all();
  // A trap that came just in time must not be left for a later run, which would count it as its own.
  for (auto& [live, thread] : threads_) {
    if (thread.unreported && (!stepping_ || stepping_ == thread.id))
      return std::exchange(thread.unreported, std::nullopt);
  }
  return Stop{.kind = Stop::Kind::Paused, .thread = main_thread_};
}

void Tracee::stop_all() {
  std::vector<pid_t> running;
  for (auto& [live, thread] : threads_) {
    if (!thread.is_running) continue;
    running.push_back(live);
    if (!std::exchange(thread.is_being_stopped, true)) syscall(SYS_tgkill, pid_, live, SIGSTOP);
  }
  for (const pid_t live : running) {
    const std::optional<Stop> stop = interpret(live, await_status(live));
    if (!stop || stop->kind == Stop::Kind::Paused) continue;
    // A breakpoint will be met again, if it is still there.
    const bool recurs = stop->kind == Stop::Kind::Trap && !stop->watched && stepping_ != stop->thread;
    if (!recurs) threads_[live].unreported = stop;
  }
}

std::optional<Stop> Tracee::interpret(pid_t live, int status) {
  Thread& thread = threads_[live];
  thread.is_running = false;
  const int event = WIFSTOPPED(status) ? ptrace_event(status) : PTRACE_EVENT_EXIT;
  if (event == PTRACE_EVENT_EXIT && live != pid_) {
    if (ptrace(PTRACE_CONT, live, nullptr, nullptr) == 0) await_status(live);
    threads_.erase(live);
    return std::nullopt;
  }
  if (event == PTRACE_EVENT_EXEC) return Stop{.kind = Stop::Kind::End, .thread = thread.id};
  if (event == PTRACE_EVENT_EXIT) {
    if (WIFSTOPPED(status)) status = static_cast<int>(event_message(live));
    return Stop{.kind = Stop::Kind::End, .thread = thread.id, .ending = Ending::from_wait_status(status)};
  }
  if (event != 0) {
    adopt_child(live, event);
    return std::nullopt;
  }
  const int signal = WSTOPSIG(status);
  if (signal == SIGTRAP) return interpret_trap(live, thread);
  if (signal != SIGSTOP) return Stop{.kind = Stop::Kind::Signal, .thread = thread.id, .signal = thread.signal = signal};
  // A counter's SIGSTOP may have merged with ours, so either is a pause.
  thread.is_being_stopped = false;
  return Stop{.kind = Stop::Kind::Paused, .thread = thread.id};
}

Stop Tracee::interpret_trap(pid_t live, Thread& thread) {
  siginfo_t info{};
  ptrace(PTRACE_GETSIGINFO, live, nullptr, &info);
  user_regs_struct registers = general_registers(live);
  if (info.si_code == SI_KERNEL && breakpoints_.contains(--registers.rip)) {
    ptrace(PTRACE_SETREGS, live, nullptr, &registers);
    return {.thread = thread.id};
  }
  // The program's own breakpoint instruction, or its raise(SIGTRAP).
  if (info.si_code == SI_KERNEL || info.si_code <= 0) {
    return {.kind = Stop::Kind::Signal, .thread = thread.id, .signal = thread.signal = SIGTRAP};
  }
  return {.thread = thread.id, .watched = take_fired_watch(live, thread.pieces)};
}

void Tracee::adopt_child(pid_t parent, int event) {
  const pid_t child = new_child_of(parent);
  if (event == PTRACE_EVENT_CLONE) {
    threads_[child].id = next_id_++;
    return;
  }
  const Fd memory = open_memory(child);
  for (const auto& [address, original] : breakpoints_) lift_breakpoint(memory, address, original);
  ptrace(PTRACE_DETACH, child, nullptr, nullptr);
}

// By a bare clone, since the fork handlers of the journal would take the copy for a child of the program.
std::unique_ptr<Tracee> Tracee::fork() {
  set_breakpoints({});
  user_regs_struct saved = general_registers(pid_);
  saved.orig_rax = -1;
  const std::string code = read_at(memory_.get(), saved.rip, kSyscallInstruction.size());
  user_regs_struct calling = saved;
  calling.rax = SYS_clone;
  calling.rdi = CLONE_PARENT | SIGCHLD;
  calling.rsi = 0;
  if (!put_bytes(memory_, saved.rip, kSyscallInstruction)) return nullptr;
  ptrace(PTRACE_SETREGS, pid_, nullptr, &calling);

  std::unique_ptr<Tracee> copy;
  for (int status = 0; status != W_STOPCODE(SIGTRAP);) {
    ptrace(PTRACE_SINGLESTEP, pid_, nullptr, nullptr);
    status = await_status(pid_);
    if (!WIFSTOPPED(status) || ptrace_event(status) == PTRACE_EVENT_EXIT) return nullptr;
    if (ptrace_event(status) == PTRACE_EVENT_FORK) copy = std::make_unique<Tracee>(new_child_of(pid_), main_thread_);
    if (WSTOPSIG(status) == SIGSTOP) threads_[pid_].is_being_stopped = false;
    if (WSTOPSIG(status) != SIGSTOP && WSTOPSIG(status) != SIGTRAP) threads_[pid_].signal = WSTOPSIG(status);
  }
  for (Tracee* process : {this, copy.get()}) {
    if (process == nullptr) continue;
    put_bytes(process->memory_, saved.rip, code);
    ptrace(PTRACE_SETREGS, process->pid_, nullptr, &saved);
  }
  if (copy) copy->next_id_ = next_id_;
  return copy;
}

}  // namespace mpirr::debugger
