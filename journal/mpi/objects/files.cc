// Clauses for MPI-IO. What becomes of the files themselves is in journal/inputs/mpi_files.h.

#include <climits>
#include <map>

#include "journal/inputs/mpi_files.h"
#include "journal/mpi/describe/clauses.h"
#include "journal/mpi/modes/modes.h"
#include "journal/mpi/objects/callbacks.h"
#include "journal/mpi/objects/contexts.h"
#include "journal/mpi/objects/stand_ins.h"

namespace mpirr::journal::mpi {
namespace {

// MPI_File_open's.
enum OpenArgument : uint8_t { kOpenCommunicator, kOpenName, kOpenMode };

// The tags that note_opened_mpi_file() gave, under the state's lock.
std::map<CommunicatorId, uint32_t>& unused_files() {
  static auto* const tags = new std::map<CommunicatorId, uint32_t>;
  return *tags;
}

void note_first_use(const Operation& op, void (*note)(uint32_t)) {
  if (const auto found = unused_files().extract(op.context->id)) note(found.mapped());
}

MpiFile describe_file(const Invocation& call, const Context* communicator) {
  const int mode = call.argument<int>(kOpenMode);
  return {.name = call.argument<const char*>(kOpenName),
          .leads = communicator != nullptr && communicator->rank == 0,
          .reads = (mode & (MPI_MODE_RDONLY | MPI_MODE_RDWR)) != 0,
          .writes = (mode & (MPI_MODE_WRONLY | MPI_MODE_RDWR)) != 0,
          .creates = (mode & MPI_MODE_CREATE) != 0,
          .is_deleted_on_close = (mode & MPI_MODE_DELETE_ON_CLOSE) != 0};
}

void moves_file_bytes(Operation& op, uint64_t bytes) {
  // The ranks of a collective call may each move a different amount.
  if (op.head.kind == CallKind::kFile) {
    op.head.bytes = bytes;
  } else {
    op.mix(bytes);
  }
}

// Its cause, such as a lack of permission, need not be there in the view.
Word fail_as_recorded(const Operation& op) {
  if (op.outcome.handled_on) run_error_handler(*op.outcome.handled_on, op.handled_code);
  return op.outcome.error;
}

Word open_stand_in(Operation& op) {
  if (op.outcome.error != MPI_SUCCESS) return fail_as_recorded(op);
  const MpiFile file = describe_file(*op.invocation, op.context);
  // The library refuses these before it looks at any file.
  if (op.context->id == format::kNoCommunicator || !op.context->remote.empty() || file.name == nullptr)
    return call_library(*op.description, *op.invocation);

  std::string name = file.leads ? stand_in_for_mpi_file(file) : "";
  if (!kOpenMpi && name.find(':') != std::string::npos) name.insert(0, "ufs:");  // Or ROMIO would find a prefix.
  name.resize(PATH_MAX);
  PMPI_Bcast(name.data(), PATH_MAX, MPI_CHAR, 0, op.argument<MPI_Comm>(kOpenCommunicator));
  op.argument<const char*>(kOpenName) = name.c_str();
  // The stand-in is there by now. If the call ended the job, this may have been why.
  if (op.steering.is_finished || !ends_job()) op.argument<int>(kOpenMode) &= ~MPI_MODE_EXCL;
  const Word result = call_library(*op.description, *op.invocation);
  op.argument<const char*>(kOpenName) = file.name;
  return result;
}

Word delete_in_view(Operation& op) {
  if (op.outcome.error != MPI_SUCCESS) return fail_as_recorded(op);
  if (!remove_mpi_file(op.argument<const char*>(0)) && !op.steering.is_finished)
    run_error_handler(format::kNoCommunicator, MPI_ERR_NO_SUCH_FILE);
  return MPI_SUCCESS;
}

}  // namespace

namespace clauses {

void finds_file(Invocation& call) {
  if (outside_program()) return;
  std::unique_lock lock(state().mutex);
  const MpiFile file = describe_file(call, state().contexts.find(key_of(call.argument<MPI_Comm>(kOpenCommunicator))));
  lock.unlock();
  meet_mpi_file(file);
}

void opens_file(Operation& op) {
  op.names_file = true;
  if (op.steers()) op.steering.perform = open_stand_in;
}

void makes_file(Operation& op, MPI_File* made) {
  if (op.has_stand_ins()) *made = stand_in_file();
  const Context& file = add_context_like_parent(op, Context::Kind::kFile, key_of(*made));
  if (const uint32_t tag = note_opened_mpi_file(describe_file(*op.invocation, op.context)))
    unused_files()[file.id] = tag;
}

void closes_file(Operation& op) { unused_files().erase(op.context->id); }

void deletes_file(Operation& op, const char* name) {
  op.names_file = true;
  rescue_mpi_file(name);
  if (op.steers()) op.steering.perform = delete_in_view;
}

void resizes_file(Operation& op, MPI_Offset size) {
  op.mix(static_cast<uint64_t>(size));
  if (size == 0) note_first_use(op, note_emptied_mpi_file);
}

void reads_file(Operation& op, const Data& data) {
  moves_file_bytes(op, op.writes(data));
  op.transfer.choice = Choice::kFetch;
  op.transfer.arrival = Transfer::Arrival::kCounted;
  note_first_use(op, note_read_mpi_file);
}

void writes_file(Operation& op, const Data& data) { moves_file_bytes(op, op.reads(data)); }

}  // namespace clauses
}  // namespace mpirr::journal::mpi
