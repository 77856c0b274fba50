// Transforms there and back, with plans that FFTW chooses by timing them, and which round in their own ways.
#include <fftw3-mpi.h>
#include <stdio.h>

enum { kSide = 96 };

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  fftw_mpi_init();
  ptrdiff_t rows, first_row;
  fftw_complex* grid = fftw_alloc_complex(fftw_mpi_local_size_2d(kSide, kSide, MPI_COMM_WORLD, &rows, &first_row));
  const fftw_plan there = fftw_mpi_plan_dft_2d(kSide, kSide, grid, grid, MPI_COMM_WORLD, FFTW_FORWARD, FFTW_MEASURE);
  const fftw_plan back = fftw_mpi_plan_dft_2d(kSide, kSide, grid, grid, MPI_COMM_WORLD, FFTW_BACKWARD, FFTW_MEASURE);
  for (ptrdiff_t i = 0; i < rows * kSide; ++i) grid[i][0] = grid[i][1] = 1.0 / (1 + first_row + i);
  fftw_execute(there);
  fftw_execute(back);
  fftw_print_plan(there);
  double sum = 0;
  for (ptrdiff_t i = 0; i < rows * kSide; ++i) sum += grid[i][0] / (kSide * kSide) - 1.0 / (1 + first_row + i);
  printf("\nerror %a\n", sum);
  MPI_Finalize();
}
