// Makes an MPI library GPU-aware: while it is in one of these calls, it can reach the stand-in's device memory.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stddef.h>

static int open_device(int is_open, int result) {
  void (*set)(int) = (void (*)(int))dlsym(RTLD_DEFAULT, "gpu_open_to_adapter");
  if (set != NULL) set(is_open);
  return result;
}

#define WITH_DEVICE(call) (open_device(1, 0), open_device(0, call))

int MPI_Sendrecv(const void* out, int out_count, MPI_Datatype out_type, int to, int out_tag, void* in, int in_count,
                 MPI_Datatype in_type, int from, int in_tag, MPI_Comm comm, MPI_Status* status) {
  return WITH_DEVICE(
      PMPI_Sendrecv(out, out_count, out_type, to, out_tag, in, in_count, in_type, from, in_tag, comm, status));
}

int MPI_Allreduce(const void* out, void* in, int count, MPI_Datatype type, MPI_Op operation, MPI_Comm comm) {
  return WITH_DEVICE(PMPI_Allreduce(out, in, count, type, operation, comm));
}

int MPI_Irecv(void* in, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm, MPI_Request* request) {
  return WITH_DEVICE(PMPI_Irecv(in, count, type, from, tag, comm, request));
}

int MPI_Send(const void* out, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
  return WITH_DEVICE(PMPI_Send(out, count, type, to, tag, comm));
}

int MPI_Wait(MPI_Request* request, MPI_Status* status) { return WITH_DEVICE(PMPI_Wait(request, status)); }
