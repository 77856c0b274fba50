// The objects that a replay hands to the program. They are real ones that involve only this process, because the
// library must keep their attributes, names and error handlers, and Open MPI's Fortran bindings look inside them.
// The journal keeps none for itself, since a program may use up the library's supply: MPICH has 2,046 communicators.
// All of this needs the state's lock, except where it says otherwise.
#pragma once

#include "journal/core/runtime.h"
#include "journal/mpi/library.h"

namespace mpirr::journal::mpi {

// A communicator of this process alone, also while recording, and also in a program that has only sessions.
MPI_Comm lone_communicator();

// Frees what was made from a session that is about to end.
void release_session_objects();

MPI_Comm stand_in_communicator();
MPI_Comm stand_in_duplicate(MPI_Comm original);  // Needs no lock.
MPI_Group stand_in_group(bool empty);
MPI_File stand_in_file();
MPI_Message stand_in_message();
void retire_message(MPI_Message message);
MPI_Win stand_in_window(void* base, MPI_Aint size, int unit, bool dynamic);
// Isolated, Open MPI has no component for them, even for one rank. A plain window then takes the place of one.
inline bool lacks_shared_windows() { return kOpenMpi && isolated(); }
// `base` is where the address of its memory goes.
MPI_Win stand_in_allocated_window(void* base, MPI_Aint size, int unit, bool shared);
MPI_Request stand_in_request();
void retire_request(MPI_Request request);
// One for all that the library finished at once. A program may leave any number of those unwaited.
MPI_Request finished_request();
bool is_finished_request(MPI_Request request);
// Before MPI_Finalize, where MPICH 5.0 would complain of each.
void free_spare_requests();

// Where a replay cannot run MPI_Finalize, or duplicate MPI_COMM_WORLD, the attributes of the two predefined
// communicators live on stand-ins, which can be freed and duplicated.
// These need no lock.
void use_attribute_holders();
bool free_attribute_holders();             // False if they are not in use.
MPI_Comm attribute_holder(MPI_Comm comm);  // Makes it when it is first asked for.
MPI_Comm existing_holder(MPI_Comm comm);
MPI_Comm held_for(MPI_Comm holder);

}  // namespace mpirr::journal::mpi
