// What the library is doing in this process, and whose code a thread is running.
//
// Every process that inherits a recording's environment keeps a journal in memory, from its exec. The one that
// initialises MPI claims the rank, and only then does the journal reach the disk.
// None of these functions throws or changes errno.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/interpose.h"
#include "format/journal_contents.h"
#include "journal/core/export.h"

namespace mpirr::journal {

enum class Mode : uint8_t {
  kInert,    // Not under mpirr, or a call that the MPI library makes itself: only forward it.
  kPassive,  // Nothing is journalled, but what all ranks must do alike is still done. A recording can turn passive
             // between any two calls, when its journal ends early.
  kRecord,
  kReplay,
};

// Whether this library's constructor has run. Those of the program's libraries come first, and may call MPI.
MPIRR_API bool has_started();

// The mode of the process. For a particular call, use Call::mode().
MPIRR_API Mode process_mode();

// Whether this is a replay among live peers, or a child of one.
MPIRR_API bool reruns();

// Whether the program has started a thread.
MPIRR_API bool has_started_threads();

// In a rerun: whether all ranks run another program than the recorded one.
MPIRR_API bool reruns_rebuilt();
// In a rerun: whether the rank is to fail by itself, and so end the job.
MPIRR_API bool ends_job();
// Before this thread may end the process. In a rerun, it waits for the rank's other threads to make their last calls.
MPIRR_API void await_end_of_job();
// In a rerun: what lets the library get on with its peers' messages, for a rank that waits outside it.
MPIRR_API void set_library_driver(void (*drive)());

// Whether the job's ranks were told that each is alone on its node. In a lone replay, whether they were when recorded.
MPIRR_API bool isolated();

// In a replay: whether the real MPI_Init runs against the recorded PMI exchange (--startup), not as a singleton.
MPIRR_API bool replays_startup();

// In a replay: whether a debugger runs the rank, and may continue it in a forked copy.
MPIRR_API bool replays_under_debugger();

// Makes this process the rank. Call it before constructing the Call for MPI_Init, MPI_Init_thread or
// MPI_Session_init; more calls do nothing.
MPIRR_API void claim_rank();

// Tells the user something, however often it is called with the same text: on standard error once per job, and while
// recording also as a note in each rank's journal.
MPIRR_API void notify(std::string_view text);

// Adds a remark to the journal, by default at the site of the call that this thread is in. False if it is not recorded.
// With the stack pointer that this thread had at `site`, the callers are recorded too.
MPIRR_API bool remark(format::Remark::Kind kind, uint64_t number, std::string_view text = {},
                      const void* site = nullptr, const uintptr_t* stack = nullptr);

// Ends the journal early; the job goes on. `reason` completes "the journal is incomplete because ...".
MPIRR_API void abandon_journal(std::string_view reason);

// The library's own heap, for the MPI modules' operators new and delete.
MPIRR_API void* allocate(size_t size);
MPIRR_API void deallocate(void* memory);

// Whether this thread is running the MPI library's code, or ours, rather than the program's.
MPIRR_API MPIRR_FREQUENT bool outside_program();

// While one lives, this thread's MPI calls, inputs and file accesses are not the program's: they bypass the journal
// and the scratch view, as do the threads that it starts. A Call includes one.
class MPIRR_API OutsideProgram {
 public:
  OutsideProgram();
  OutsideProgram(const OutsideProgram&) = delete;
  OutsideProgram& operator=(const OutsideProgram&) = delete;
  ~OutsideProgram();
};

// The same, for our own work in the midst of one of the program's calls, which must leave errno as it was.
struct Unnoticed {
  ErrnoKeeper keeper;
  OutsideProgram outside;
};

// The other way: while one lives, the thread runs a function of the program's, which need not return.
class MPIRR_API BackInProgram {
 public:
  BackInProgram();
  BackInProgram(const BackInProgram&) = delete;
  BackInProgram& operator=(const BackInProgram&) = delete;
  ~BackInProgram();

 private:
  int outside_;
  std::array<bool, 4> flags_;
};

// Goes around the real MPI_Init and its kin. In a singleton replay it hides the launcher's variables, which the
// program otherwise sees as recorded.
class MPIRR_API LibraryStartup {
 public:
  LibraryStartup();
  LibraryStartup(const LibraryStartup&) = delete;
  LibraryStartup& operator=(const LibraryStartup&) = delete;
  ~LibraryStartup();

 private:
  unsigned arithmetic_flags_;
};

}  // namespace mpirr::journal
