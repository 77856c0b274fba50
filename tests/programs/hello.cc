// A hello-world that also names the writable shared files that it has mapped.
#include <mpi.h>
#include <unistd.h>

#include <fstream>
#include <iostream>
#include <string>

int main(int argc, char** argv) {
  int rank = -1;
  int size = -1;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  std::cout << "hello from rank " << rank << " of " << size << ", pid " << getpid() << std::endl;
  if (argc > 1) {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      if (line.find(" rw-s ") != std::string::npos) std::cout << "maps " << line << std::endl;
    }
  }
  MPI_Finalize();
}
