// ThreadSanitizer would take our own locks for the program's synchronisation, and so miss races between any two threads
// that have started, read a clock or made an MPI call in between. This has it overlook what our libraries call.
#include "base/interpose.h"

MPIRR_EXPORT const char* __tsan_default_suppressions() {
  return "called_from_lib:libmpirr_journal.so\n"
         "called_from_lib:libmpirr_mpich.so\n"
         "called_from_lib:libmpirr_openmpi.so\n";
}
