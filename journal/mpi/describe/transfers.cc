// Clauses for messages between two ranks.

#include "journal/mpi/describe/clauses.h"
#include "journal/mpi/objects/misuse.h"
#include "journal/mpi/objects/stand_ins.h"

namespace mpirr::journal::mpi::clauses {

void sends(Operation& op, const Data& data, int destination, int tag) {
  op.head.send = {neutral_rank(destination), tag, destination != MPI_PROC_NULL ? op.reads(data) : size_of(data)};
}

void receives(Operation& op, const Data& data, int& source, int& tag) {
  std::tie(op.steering.source, op.steering.tag) = std::pair(&source, &tag);
  const uint64_t bytes = source != MPI_PROC_NULL ? op.writes(data) : size_of(data);
  const Envelope wanted{neutral_rank(source), neutral_tag(tag), bytes};
  op.head.receive = wanted;
  op.transfer.expected = wanted;
  if (source == MPI_PROC_NULL) return;
  // MPICH (4.0 to 5.0) leaves the status of MPI_Isendrecv unset.
  const bool lacks_status = !kOpenMpi && op.head.send && op.head.form == CallForm::kNonblocking;
  op.transfer.arrival = lacks_status ? Transfer::Arrival::kExpected : Transfer::Arrival::kMessage;
}

void in_partitions(Operation& op, int partitions) {
  op.mix(partitions);
  op.transfer.partitions = partitions;
  op.transfer.inputs.clear();  // They are filled only after the start.
  if (op.transfer.arrival == Transfer::Arrival::kMessage) op.transfer.arrival = Transfer::Arrival::kExpected;
}

void probes(Operation& op, int& source, int& tag) { receives(op, {}, source, tag); }

void takes_message(Operation& op, MPI_Message* message) {
  if (op.has_stand_ins()) *message = op.outcome.matched ? stand_in_message() : MPI_MESSAGE_NO_PROC;
}

void receives_message(Operation& op, const Data& data) {
  op.head.bytes = op.writes(data);
  op.transfer.arrival = Transfer::Arrival::kCounted;
}

void ends_message(Operation& op, MPI_Message* message) {
  if (op.is_live()) return;
  if (*message != MPI_MESSAGE_NO_PROC) retire_message(*message);
  *message = MPI_MESSAGE_NULL;
}

void frees_datatype(Invocation& /*call*/, const MPI_Datatype* type) {
  if (type == nullptr) return;
  const std::lock_guard lock(state().mutex);
  note_freed(Handle::kDatatype, key_of(*type));
  release_layout(*type);
}

}  // namespace mpirr::journal::mpi::clauses
