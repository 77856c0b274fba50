#include "journal/mpi/objects/stand_ins.h"

#include <array>
#include <utility>
#include <vector>

#include "base/error.h"
#include "journal/core/runtime.h"
#include "journal/mpi/objects/contexts.h"

namespace mpirr::journal::mpi {
namespace {

struct AttributeHolder {
  MPI_Comm predefined;
  MPI_Comm holder = MPI_COMM_NULL;
};

// In the order in which MPI_Finalize deletes their attributes.
std::array<AttributeHolder, 2> attribute_holders = {{{MPI_COMM_SELF}, {MPI_COMM_WORLD}}};

bool uses_holders = false;

MPI_Comm session_self = MPI_COMM_NULL;
MPI_Request finished = MPI_REQUEST_NULL;

std::vector<MPI_Request>& retired_requests() {
  static auto& requests = *new std::vector<MPI_Request>;
  return requests;
}

void expect_made(int error, std::string_view what) {
  if (error == MPI_SUCCESS) return;
  current_operation()->stop_unsupported(
      fmt::format("this call: for one process, the MPI library makes no further {} (error {})", what, error));
}

// Unlike a duplicate, it gets none of the program's attributes.
int split_self(MPI_Comm* made) {
  return returning_errors(MPI_COMM_SELF, [&](MPI_Comm self) { return PMPI_Comm_split(self, 0, 0, made); });
}

// For a window or a file, for which the library duplicates the communicator that it is given. With room for only one
// more, it has to be given MPI_COMM_SELF itself.
template <typename Make>
int on_bare_communicator(Make make) {
  MPI_Comm bare = MPI_COMM_NULL;
  int error = split_self(&bare);
  if (error == MPI_SUCCESS) {
    error = make(bare);
    PMPI_Comm_free(&bare);
  }
  return error == MPI_SUCCESS || kOpenMpi ? error : returning_errors(MPI_COMM_SELF, make);
}

}  // namespace

MPI_Comm lone_communicator() {
  if (state().has_world) return MPI_COMM_SELF;
  if (session_self == MPI_COMM_NULL && !state().sessions.empty()) {
    MPI_Group self = MPI_GROUP_NULL;
    PMPI_Group_from_session_pset(state().sessions.front(), "mpi://SELF", &self);
    PMPI_Comm_create_from_group(self, "mpirr", MPI_INFO_NULL, MPI_ERRORS_RETURN, &session_self);
    PMPI_Group_free(&self);
  }
  return session_self;
}

void release_session_objects() {
  if (session_self != MPI_COMM_NULL) PMPI_Comm_free(&session_self);
}

MPI_Comm stand_in_communicator() {
  MPI_Comm made = MPI_COMM_NULL;
  expect_made(split_self(&made), "communicator");
  return made;
}

MPI_Comm stand_in_duplicate(MPI_Comm original) {
  MPI_Comm made = MPI_COMM_NULL;
  expect_made(returning_errors(original, [&](MPI_Comm comm) { return PMPI_Comm_dup(comm, &made); }), "communicator");
  return made;
}

// Open MPI counts the references to MPI_GROUP_EMPTY too, so even that must come from the library.
MPI_Group stand_in_group(bool empty) {
  MPI_Group self = MPI_GROUP_NULL;
  MPI_Group made = MPI_GROUP_NULL;
  const int only_rank = 0;
  PMPI_Comm_group(MPI_COMM_SELF, &self);
  expect_made(PMPI_Group_incl(self, empty ? 0 : 1, &only_rank, &made), "group");
  PMPI_Group_free(&self);
  return made;
}

MPI_File stand_in_file() {
  MPI_File made = MPI_FILE_NULL;
  const auto open = [&](MPI_Comm on) { return PMPI_File_open(on, "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &made); };
  expect_made(on_bare_communicator(open), "file");
  return made;
}

MPI_Message stand_in_message() {
  // MPICH 4.0 fails an assertion on a matched receive from itself; but it never looks inside this handle.
  if (!kOpenMpi) return handle_of<MPI_Message>(key_of(stand_in_request()));
  MPI_Message made = MPI_MESSAGE_NULL;
  PMPI_Send(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF);
  expect_made(PMPI_Mprobe(0, 0, MPI_COMM_SELF, &made, MPI_STATUS_IGNORE), "message");
  return made;
}

void retire_message(MPI_Message message) {
  if (!kOpenMpi) return retire_request(handle_of<MPI_Request>(key_of(message)));
  PMPI_Mrecv(nullptr, 0, MPI_BYTE, &message, MPI_STATUS_IGNORE);
}

MPI_Win stand_in_window(void* base, MPI_Aint size, int unit, bool dynamic) {
  MPI_Win made = MPI_WIN_NULL;
  int level = MPI_THREAD_SINGLE;
  PMPI_Query_thread(&level);
  // Without a network and with threads, Open MPI 4.1 has windows only on memory of its own, and complains of others.
  if (!kOpenMpi || level != MPI_THREAD_MULTIPLE) {
    const int error = on_bare_communicator([&](MPI_Comm on) {
      return dynamic ? PMPI_Win_create_dynamic(MPI_INFO_NULL, on, &made)
                     : PMPI_Win_create(base, size, unit, MPI_INFO_NULL, on, &made);
    });
    if (error == MPI_SUCCESS) return made;
  }
  return stand_in_allocated_window(&base, 0, unit, false);
}

MPI_Win stand_in_allocated_window(void* base, MPI_Aint size, int unit, bool shared) {
  MPI_Win made = MPI_WIN_NULL;
  const auto allocate = shared && !lacks_shared_windows() ? PMPI_Win_allocate_shared : PMPI_Win_allocate;
  expect_made(on_bare_communicator([&](MPI_Comm on) { return allocate(size, unit, MPI_INFO_NULL, on, base, &made); }),
              "window");
  return made;
}

// A persistent receive that is never started.
[[gnu::noinline]] MPI_Request stand_in_request() {
  MPI_Request made = MPI_REQUEST_NULL;
  if (retired_requests().empty()) {
    expect_made(PMPI_Recv_init(nullptr, 0, MPI_BYTE, 0, 0, lone_communicator(), &made), "request");
  } else {
    made = retired_requests().back();
    retired_requests().pop_back();
  }
  return made;
}

[[gnu::noinline]] void retire_request(MPI_Request request) { retired_requests().push_back(request); }

[[gnu::noinline]] MPI_Request finished_request() {
  if (finished == MPI_REQUEST_NULL) finished = stand_in_request();
  return finished;
}

bool is_finished_request(MPI_Request request) { return request == finished; }

void free_spare_requests() {
  if (finished != MPI_REQUEST_NULL) PMPI_Request_free(&finished);
  for (MPI_Request spare : std::exchange(retired_requests(), {})) PMPI_Request_free(&spare);
}

void use_attribute_holders() { uses_holders = true; }

bool free_attribute_holders() {
  if (!uses_holders) return false;
  for (AttributeHolder& each : attribute_holders) {
    if (MPI_Comm freed = each.holder; freed != MPI_COMM_NULL) PMPI_Comm_free(&freed);
    each.holder = MPI_COMM_NULL;
  }
  uses_holders = false;
  return true;
}

MPI_Comm attribute_holder(MPI_Comm comm) {
  if (!uses_holders) return comm;
  const OutsideProgram outside;
  const std::lock_guard lock(state().mutex);
  for (AttributeHolder& each : attribute_holders) {
    if (each.predefined != comm || each.holder != MPI_COMM_NULL || split_self(&each.holder) != MPI_SUCCESS) continue;
    PMPI_Comm_set_errhandler(each.holder, MPI_ERRORS_ARE_FATAL);
  }
  return existing_holder(comm);
}

MPI_Comm existing_holder(MPI_Comm comm) {
  for (const AttributeHolder& each : attribute_holders) {
    if (each.predefined == comm && each.holder != MPI_COMM_NULL) return each.holder;
  }
  return comm;
}

MPI_Comm held_for(MPI_Comm holder) {
  for (const AttributeHolder& each : attribute_holders) {
    if (each.holder == holder && holder != MPI_COMM_NULL) return each.predefined;
  }
  return holder;
}

}  // namespace mpirr::journal::mpi
