// A program of two ranks that never calls MPI_Init. tests/recordings has a recording of it, so it may never change.

#include "check.h"

int main(void) {
  MPI_Session session;
  MPI_Group group;
  MPI_Comm comm;
  MPI_Request request;
  MPI_Datatype spread;
  int sets, length = 0, in[3];
  char name[256];
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Session_get_num_psets(session, MPI_INFO_NULL, &sets);
  MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &length, name);
  MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &length, name);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Comm_rank(comm, &me);

  int out[2] = {0, 0};
  for (int i = 0; i < 8; i++) {
    MPI_Barrier(comm);
    out[i % 2] = (out[i % 2] * 1009L + (long)(MPI_Wtime() * 1e9)) % 400000009;
  }
  MPI_Type_vector(2, 1, 2, MPI_INT, &spread);
  MPI_Type_commit(&spread);
  MPI_Irecv(blank(in, 3), 1, spread, 1 - me, 0, comm, &request);
  MPI_Send(out, 2, MPI_INT, 1 - me, 0, comm);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(in[1] == UNTOUCHED);
  printf("sessions %d %s %d %d\n", sets, name, in[0], in[2]);
  MPI_Initialized(&length);
  printf("initialized %d\n", length);
  MPI_Type_free(&spread);
  MPI_Comm_free(&comm);
  MPI_Group_free(&group);
  MPI_Session_finalize(&session);
  return 0;
}
