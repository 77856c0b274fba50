// An error handler that throws through MPI, and MPI_Finalize in the destructor of a static object.

#include <mpi.h>

#include <cstdio>
#include <stdexcept>

struct Environment {
  Environment() { MPI_Init(nullptr, nullptr); }
  ~Environment() { MPI_Finalize(); }
} const environment;

void raise_exception(MPI_Comm*, int*, ...) { throw std::runtime_error("caught"); }

int main() {
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(raise_exception, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  MPI_Errhandler_free(&handler);
  try {
    MPI_Send(nullptr, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
  } catch (const std::runtime_error& error) {
    std::printf("%s\n", error.what());
  }
  MPI_Wtime();
  MPI_Barrier(MPI_COMM_WORLD);
  double time = MPI_Wtime();
  MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  std::printf("%.9f\n", time);
}
