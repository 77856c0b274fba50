// A C++ program as Debian's mpicxx builds it: with Open MPI 4 it links libmpi_cxx, whose constructor calls MPI.
#include <mpi.h>
#include <unistd.h>

#include <iostream>
#include <numeric>
#include <vector>

static void report(int total) {
  std::cout << "total " << total << std::endl;  // @report
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int pid = getpid();
  std::vector<int> pids(size);
  MPI_Allgather(&pid, 1, MPI_INT, pids.data(), 1, MPI_INT, MPI_COMM_WORLD);
  report(std::accumulate(pids.begin(), pids.end(), 0));
  MPI_Finalize();
}
