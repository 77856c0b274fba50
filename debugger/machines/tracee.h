// One process under ptrace, whose threads all stop together. It is killed on destruction.
#pragma once

#include <map>

#include "base/process.h"
#include "debugger/machines/machine.h"

namespace mpirr::debugger {

class Tracee {
 public:
  // `launch` must ask to be traced. The result stands just after the exec.
  static std::unique_ptr<Tracee> start(const Launch& launch, ThreadId main_thread);

  // For a child that is traced and has stopped.
  Tracee(pid_t pid, ThreadId main_thread);
  ~Tracee();

  pid_t pid() const { return pid_; }
  std::vector<ThreadId> threads() const;
  pid_t live_thread(ThreadId thread) const;

  // Breakpoints do not show.
  std::string read(Address address, size_t size) const;
  bool write(Address address, std::string_view bytes);

  void resume(const Resume& resume);
  // After gdb has called a function, whose return it catches by a SIGSEGV: the signal at which the thread stood before.
  void restore_signal(pid_t live, int signal);
  // Makes poll() return soon.
  void pause() { is_pausing_ = true; }
  // Does not wait for the first thread to stop.
  std::optional<Stop> poll();

  // A stopped copy of the main thread, or null.
  std::unique_ptr<Tracee> fork();

 private:
  struct Thread {
    ThreadId id = kAnyThread;
    bool is_running = false;
    int signal = 0;                  // To deliver.
    bool is_being_stopped = false;   // A SIGSTOP of our own is on its way.
    std::optional<Stop> unreported;  // It came while the threads were being stopped.
    std::vector<Watch> pieces;       // In its debug registers.
  };

  void set_breakpoints(const std::set<Address>& wanted);
  void restart_thread(pid_t live, Thread& thread);
  bool is_about_to_call_kernel(pid_t live);
  void stop_all();
  // Nothing for an event that only concerns us.
  std::optional<Stop> interpret(pid_t live, int status);
  Stop interpret_trap(pid_t live, Thread& thread);
  void adopt_child(pid_t parent, int event);

  std::unique_ptr<Process> first_;  // Of the one that was started rather than forked.
  pid_t pid_;
  ThreadId main_thread_;
  ThreadId next_id_;
  Fd memory_;
  std::map<pid_t, Thread> threads_;
  std::map<Address, char> breakpoints_;  // With the bytes that they replace.
  std::vector<Watch> pieces_;
  std::optional<ThreadId> stepping_;
  bool is_pausing_ = false;
};

}  // namespace mpirr::debugger
