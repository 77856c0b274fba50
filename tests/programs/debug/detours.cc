// Two ranks take the ways on which gdb loses its place going backwards, and then rank 1 aborts.
#include <dlfcn.h>
#include <fcntl.h>
#include <mpi.h>
#include <unistd.h>

int received[2], broadcast, from_file, total;

int depth(int levels) {
  if (levels < 2) return levels;  // recurses
  const int first = depth(levels - 1);
  return first + depth(levels - 2);
}

int bump() { return ++total; }

void fail() { throw 1; }

void exchange(int rank) {
  const int sent[2] = {getpid(), getpid() + 1};
  MPI_Request requests[2];
  for (int tag = 0; tag < 2; ++tag)
    MPI_Irecv(&received[tag], 1, MPI_INT, 1 - rank, tag, MPI_COMM_WORLD, &requests[tag]);
  for (int tag = 0; tag < 2; ++tag) MPI_Send(&sent[tag], 1, MPI_INT, 1 - rank, tag, MPI_COMM_WORLD);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  if (rank == 0) broadcast = getpid();
  MPI_Bcast(&broadcast, 1, MPI_INT, 0, MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  exchange(rank);
  total = depth(6);
  total += read(open(argv[0], O_RDONLY), &from_file, sizeof from_file);  // reads
  void* plugin = dlopen(argv[1], RTLD_NOW);
  reinterpret_cast<void (*)()>(dlsym(plugin, "plugged_in"))();
  dlclose(plugin);
  try {
    fail();
  } catch (int) {  // catches
    ++total;
  }
#pragma omp parallel num_threads(2)
  __atomic_add_fetch(&total, 1, __ATOMIC_RELAXED);
  total *= 2;  // joined
  if (rank == 1) MPI_Abort(MPI_COMM_WORLD, 3);
  MPI_Barrier(MPI_COMM_WORLD);
}
