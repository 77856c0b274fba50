// Every family of MPI calls, on two ranks. Each prints one line. With an argument, it starts no threads.

#include "callbacks.h"
#include "collectives.h"
#include "messages.h"
#include "remote.h"

int main(int argc, char** argv) {
  int provided;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  setvbuf(stdout, NULL, _IOLBF, 0);
  begin_checks();
  wildcards();
  probes();
  requests();
  cancellation();
  persistent();
  generalized();
  datatypes();
  collectives(0);
  collectives(1);
  in_place();
  user_operations();
  communicators();
  intercommunicators();
  topologies();
  attributes();
  errors();
  active_target();
  passive_target();
  files();
  CHECK(provided == MPI_THREAD_MULTIPLE);
  if (argc == 1) threads();
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
  partitioned();
  persistent_collectives();
#endif
#if MPI_VERSION >= 4
  large_counts();
#endif
  // This one sends an address, for which a replay warns. So it comes last.
  dynamic_window();
  MPI_Finalize();
  MPI_Finalized(&provided);
  CHECK(provided);
  return 0;
}
