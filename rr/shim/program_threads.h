// The threads that have said that they can take rr::kSwitchSignal, and the code of their processes.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>

// To be told the registers that rr reads.
void note_thread_registers(pid_t thread, const user_regs_struct& registers);

// 0 for any other thread.
pid_t process_of_program_thread(pid_t thread);

enum class Code {
  kProgram,
  kThreadRuntime,  // It calls the program's functions in its threads.
  kOther,          // The system's, MPI's, rr's or ours.
  kNone,
};
Code code_at(pid_t process, uint64_t address);
