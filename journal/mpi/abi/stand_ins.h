// The objects that a replay hands to the program. They are real ones that involve only this process, because the
// library must keep their attributes, names and error handlers, and Open MPI's Fortran bindings look inside them.
// All of this needs the state's lock, except where it says otherwise.
#pragma once

#include "journal/mpi/abi/library.h"

namespace mpirr::journal::mpi {

// A communicator of this process alone, also while recording, and also in a program that has only sessions.
MPI_Comm lone_communicator();

// Frees what was made from a session that is about to end.
void release_session_objects();

MPI_Comm stand_in_communicator();
MPI_Group stand_in_group();
MPI_File stand_in_file();
MPI_Message stand_in_message();
void retire_message(MPI_Message& message);
MPI_Request stand_in_request();
void retire_request(MPI_Request request);

// Under --startup, MPI_COMM_WORLD cannot be duplicated and MPI_Finalize cannot run, as both need peers. So the
// attributes of the two predefined communicators live on stand-ins, which can be duplicated and freed.
// These need no lock.
void make_attribute_holders();
void free_attribute_holders();
MPI_Comm attribute_holder(MPI_Comm comm);
MPI_Comm held_for(MPI_Comm holder);

}  // namespace mpirr::journal::mpi
