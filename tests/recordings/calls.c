// Every family of MPI calls, on two ranks. Recorded here: neither it nor what it calls may ever change.
#include "../programs/calls/callbacks.h"
#include "../programs/calls/collectives.h"
#include "../programs/calls/messages.h"
#include "../programs/calls/remote.h"

int main(int argc, char** argv) {
  int provided;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  begin_checks();
  wildcards(), probes(), requests(), cancellation(), persistent(), generalized(), datatypes();
  collectives(0), collectives(1), in_place(), user_operations();
  communicators(), intercommunicators(), topologies(), attributes(), errors();
  active_target(), passive_target(), files(), threads();
#if MPI_VERSION >= 4
  partitioned(), persistent_collectives(), large_counts();
#endif
  dynamic_window();
  return MPI_Finalize();
}
