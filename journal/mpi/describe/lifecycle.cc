// Starting and ending MPI, and what every rank of an isolated job must do, recorded or not.

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "format/journal_limits.h"
#include "journal/mpi/describe/clauses.h"
#include "journal/mpi/describe/queries.h"
#include "journal/mpi/objects/contexts.h"
#include "journal/mpi/objects/stand_ins.h"
#include "journal/settings.h"

namespace mpirr::journal::mpi::clauses {
namespace {

bool skipped_finalize = false;
bool initialized_for_sessions = false;  // by a replay, and not yet by the program
bool was_left_alone = false;            // on its node, by isolation

bool has_peers() { return process_mode() != Mode::kReplay || reruns(); }
bool runs_isolated() { return isolated() && has_peers(); }

// The library's MPI_Finalize waits for peers under --startup, and for threads that a debugger's forked copy has lost.
bool avoids_finalize() { return replays_startup() || replays_under_debugger(); }

bool needs_callbacks(const Operation* op) { return op != nullptr && op->is_marked(Mark::kRanAttributeCallback); }

// Only the library knows its netmods, and a wrapper script or dlopen hides it from the launcher.
void choose_netmod() {
  const char* wanted = getenv(kNetmodVariable);
  if (kOpenMpi || wanted == nullptr) return;
  std::string version(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  PMPI_Get_library_version(version.data(), &length);
  for (const std::string_view line : split(version, '\n')) {
    // "MPICH Device:	ch4:ucx ofi"
    if (line.starts_with("MPICH Device:") && contains(line, wanted)) setenv("MPIR_CVAR_CH4_NETMOD", wanted, 0);
  }
}

Word start_library(const Invocation& init) {
  const LibraryStartup startup;
  choose_netmod();
  return init.forward();
}

template <bool kFlag>
Word answer(const Invocation& question) {
  *question.argument<int*>(0) = kFlag;
  return MPI_SUCCESS;
}

int communicator_size(MPI_Comm comm) { return comm != MPI_COMM_NULL ? number_of(PMPI_Comm_size, comm) : 0; }

}  // namespace

void initializes(Invocation& call) {
  claim_rank();
  call.replacement = [](const Invocation& init) -> Word {
    return std::exchange(initialized_for_sessions, false) ? Word{MPI_SUCCESS} : start_library(init);
  };
}

void initializes_session(Invocation& call) {
  claim_rank();
  call.replacement = start_library;
}

void joins_world(Operation& op) {
  state().has_world = true;
  add_predefined_contexts(op);
  exchange_environment_info(op);
  // Fortran sets attributes past the C interface, on the predefined communicators themselves.
  if (replays_startup() || (avoids_finalize() && !op.invocation->through_binding)) use_attribute_holders();
}

void joins_session(Operation& op, const MPI_Session* session) {
  state().sessions.push_back(*session);
  add_predefined_contexts(op);
  if (op.is_live() || state().has_world) return;
  // Stand-ins need MPI_COMM_SELF: Open MPI 5.0 cannot make a communicator from a group without a launcher.
  const LibraryStartup startup;
  int initialized = 0;
  int provided = MPI_THREAD_SINGLE;
  PMPI_Initialized(&initialized);  // Intel MPI 2021 does that for a session anyway.
  if (initialized == 0) PMPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
  initialized_for_sessions = initialized == 0;
  state().has_world = true;
}

void finalizes(Invocation& call) {
  call.replacement = [](const Invocation& finalize) -> Word {
    if (free_attribute_holders() || (avoids_finalize() && !needs_callbacks(current_operation()))) {
      skipped_finalize = true;
      return MPI_SUCCESS;
    }
    // The isolation library keeps UCX from flushing at the end, which hangs MPICH 4.0 over TCP. So no message may be
    // under way by then.
    int initialized = 0;
    int finalized = 0;
    PMPI_Initialized(&initialized);
    PMPI_Finalized(&finalized);
    if (runs_isolated() && initialized != 0 && finalized == 0) PMPI_Barrier(MPI_COMM_WORLD);
    if (initialized != 0 && finalized == 0 && !needs_callbacks(current_operation())) free_spare_requests();
    return finalize.forward();
  };
}

void finalizes_session(Invocation& call) {
  if (avoids_finalize()) call.replacement = [](const Invocation&) -> Word { return MPI_SUCCESS; };
}

void leaves_session(Operation& op, const MPI_Session* session) {
  std::vector<MPI_Session>& sessions = state().sessions;
  if (session == nullptr || sessions.empty()) return;
  if (*session == sessions.front()) release_session_objects();
  op.mix(std::erase(sessions, *session));
}

void asks_if_initialized(Invocation& call) {
  if (initialized_for_sessions) call.replacement = answer<false>;
}

void asks_if_finalized(Invocation& call) {
  if (skipped_finalize) call.replacement = answer<true>;
}

// MPICH 5.0 returns once it has asked the launcher to end the job, and the program runs on until that happens.
void never_returns(Invocation& call) {
  call.replacement = [](const Invocation& abort) {
    const Word result = abort.forward();
    while (static_cast<int>(result) == MPI_SUCCESS && has_peers()) pause();
    return result;
  };
}

void splits_by_hardware(Invocation& call) {
  if (!runs_isolated()) return;
  call.replacement = [](const Invocation& split) {
    const Word result = split.forward();
    if (static_cast<int>(result) != MPI_SUCCESS) return result;
    const auto parent = split.argument<MPI_Comm>(0);
    MPI_Comm& node = *split.argument<MPI_Comm*>(4);
    // Open MPI learns of its node from PMIx, where no proxy stands in between.
    if (kOpenMpi && split.argument<int>(1) == MPI_COMM_TYPE_SHARED) {
      MPI_Comm whole = node;
      PMPI_Comm_split(whole, number_of(PMPI_Comm_rank, whole), 0, &node);
      PMPI_Comm_free(&whole);
    }
    if (communicator_size(node) == 1 && communicator_size(parent) > 1) {
      was_left_alone = true;
      if (number_of(PMPI_Comm_rank, parent) == 0) {
        notify("under rr each rank is alone on its node, so MPI_Comm_split_type gives communicators of size 1");
      }
    }
    return result;
  };
}

// Isolated, MPICH 4 gives each rank private memory and reports success.
void shares_memory(Invocation& call) {
  if (!runs_isolated()) return;
  call.replacement = [](const Invocation& allocate) {
    if (communicator_size(allocate.argument<MPI_Comm>(3)) > 1) {
      notify(
          "MPI_Win_allocate_shared asks for memory that ranks share, which rr cannot record. Ending the job: allocate "
          "on a communicator from MPI_Comm_split_type, or record with --engine calls");
      PMPI_Abort(allocate.argument<MPI_Comm>(3), kFailureStatus);
      _exit(kFailureStatus);
    }
    if (was_left_alone && allocate.argument<MPI_Comm>(3) != MPI_COMM_SELF) notify(format::kUnsharedWindowNote);
    if (!lacks_shared_windows()) return allocate.forward();
    return static_cast<Word>(PMPI_Win_allocate(allocate.argument<MPI_Aint>(0), allocate.argument<int>(1),
                                               allocate.argument<MPI_Info>(2), allocate.argument<MPI_Comm>(3),
                                               allocate.argument<void*>(4), allocate.argument<MPI_Win*>(5)));
  };
}

void finds_shared_memory(Invocation& call) {
  // In a window of one member, as isolation makes them, MPICH 4.2 finds no memory for MPI_PROC_NULL.
  if (!lacks_shared_windows() && !(runs_isolated() && call.argument<int>(1) == MPI_PROC_NULL)) return;
  call.replacement = [](const Invocation& query) -> Word {
    const auto attribute = [&](int key) {
      void* value = nullptr;
      int found = 0;
      PMPI_Win_get_attr(query.argument<MPI_Win>(0), key, &value, &found);
      return value;
    };
    const auto* size = static_cast<MPI_Aint*>(attribute(MPI_WIN_SIZE));
    if (size == nullptr) return query.forward();  // It is no window.
    *query.argument<MPI_Aint*>(2) = *size;
    *query.argument<int*>(3) = *static_cast<int*>(attribute(MPI_WIN_DISP_UNIT));
    *query.argument<void**>(4) = attribute(MPI_WIN_BASE);
    return MPI_SUCCESS;
  };
}

}  // namespace mpirr::journal::mpi::clauses
