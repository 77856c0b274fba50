// 3 ranks. Rank 0 removes a file that the others are taken to have read.
#include <cstdio>
#include <fstream>
#include <stdexcept>

#include "race.h"

int main() {  // NOLINT(bugprone-exception-escape): that is how it fails.
  start();
  if (rank == 0) std::ofstream("input.txt") << size;
  MPI_Barrier(MPI_COMM_WORLD);  // the race
  if (rank == 0) work(30);
  if (int number = 0; !(std::ifstream("input.txt") >> number)) throw std::runtime_error("input.txt is gone");
  if (rank == 0) std::remove("input.txt");
  return finish();
}
