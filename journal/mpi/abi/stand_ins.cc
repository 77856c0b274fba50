#include "journal/mpi/abi/stand_ins.h"

#include <array>
#include <vector>

#include "base/error.h"
#include "journal/core/runtime.h"
#include "journal/mpi/abi/state.h"

namespace mpirr::journal::mpi {
namespace {

struct AttributeHolder {
  MPI_Comm predefined;
  MPI_Comm holder = MPI_COMM_NULL;
};

// In the order in which MPI_Finalize deletes their attributes.
std::array<AttributeHolder, 2> attribute_holders = {{{MPI_COMM_SELF}, {MPI_COMM_WORLD}}};

MPI_Comm lone = MPI_COMM_NULL;
bool lone_is_of_session = false;

std::vector<MPI_Request>& retired_requests() {
  static auto& requests = *new std::vector<MPI_Request>;
  return requests;
}

void expect_made(int error, std::string_view what) {
  if (error != MPI_SUCCESS) throw Error("the MPI library cannot make {} for one process (error {})", what, error);
}

}  // namespace

MPI_Comm lone_communicator() {
  if (lone != MPI_COMM_NULL) return lone;
  if (state().has_world) {
    if (process_mode() != Mode::kReplay) return MPI_COMM_SELF;
    // The library must not find the program's attributes on it, or it would copy them.
    PMPI_Comm_split(MPI_COMM_SELF, 0, 0, &lone);
    PMPI_Comm_set_errhandler(lone, MPI_ERRORS_RETURN);
  } else if (!state().sessions.empty()) {
    MPI_Group self = MPI_GROUP_NULL;
    PMPI_Group_from_session_pset(state().sessions.front(), "mpi://SELF", &self);
    PMPI_Comm_create_from_group(self, "mpirr", MPI_INFO_NULL, MPI_ERRORS_RETURN, &lone);
    PMPI_Group_free(&self);
    lone_is_of_session = true;
  }
  return lone;
}

void release_session_objects() {
  if (!lone_is_of_session) return;
  PMPI_Comm_free(&lone);
  lone_is_of_session = false;
}

MPI_Comm stand_in_communicator() {
  MPI_Comm made = MPI_COMM_NULL;
  expect_made(PMPI_Comm_dup(lone_communicator(), &made), "a communicator");
  return made;
}

MPI_Group stand_in_group() {
  MPI_Group self = MPI_GROUP_NULL;
  MPI_Group made = MPI_GROUP_NULL;
  const int only_rank = 0;
  PMPI_Comm_group(lone_communicator(), &self);
  expect_made(PMPI_Group_incl(self, 1, &only_rank, &made), "a group");
  PMPI_Group_free(&self);
  return made;
}

MPI_File stand_in_file() {
  MPI_File made = MPI_FILE_NULL;
  expect_made(PMPI_File_open(lone_communicator(), "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &made), "a file");
  return made;
}

MPI_Message stand_in_message() {
  // MPICH 4.0 fails an assertion on a matched receive from itself; but it never looks inside this handle.
  if (!kOpenMpi) return handle_of<MPI_Message>(key_of(stand_in_request()));
  MPI_Message made = MPI_MESSAGE_NULL;
  PMPI_Send(nullptr, 0, MPI_BYTE, 0, 0, lone_communicator());
  expect_made(PMPI_Mprobe(0, 0, lone_communicator(), &made, MPI_STATUS_IGNORE), "a message");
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
    const int error = dynamic ? PMPI_Win_create_dynamic(MPI_INFO_NULL, lone_communicator(), &made)
                              : PMPI_Win_create(base, size, unit, MPI_INFO_NULL, lone_communicator(), &made);
    if (error == MPI_SUCCESS) return made;
  }
  return stand_in_allocated_window(&base, 0, unit, false);
}

MPI_Win stand_in_allocated_window(void* base, MPI_Aint size, int unit, bool shared) {
  MPI_Win made = MPI_WIN_NULL;
  const auto allocate = shared && !lacks_shared_windows() ? PMPI_Win_allocate_shared : PMPI_Win_allocate;
  expect_made(allocate(size, unit, MPI_INFO_NULL, lone_communicator(), base, &made), "a window");
  return made;
}

// A persistent receive that is never started.
MPI_Request stand_in_request() {
  MPI_Request made = MPI_REQUEST_NULL;
  if (retired_requests().empty()) {
    expect_made(PMPI_Recv_init(nullptr, 0, MPI_BYTE, 0, 0, lone_communicator(), &made), "a request");
  } else {
    made = retired_requests().back();
    retired_requests().pop_back();
  }
  return made;
}

void retire_request(MPI_Request request) { retired_requests().push_back(request); }

void make_attribute_holders() {
  for (AttributeHolder& each : attribute_holders) PMPI_Comm_dup(MPI_COMM_SELF, &each.holder);
}

bool free_attribute_holders() {
  if (attribute_holders.front().holder == MPI_COMM_NULL) return false;
  for (AttributeHolder& each : attribute_holders) {
    MPI_Comm freed = each.holder;
    PMPI_Comm_free(&freed);
    each.holder = MPI_COMM_NULL;
  }
  return true;
}

MPI_Comm attribute_holder(MPI_Comm comm) {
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
