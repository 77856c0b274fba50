! Rank 1 takes the root of what rank 0 sends, the last of which is negative.
program roots
  use mpi
  implicit none
  integer :: rank, step, error
  real(8) :: x, root

  call mpi_init(error)
  call mpi_comm_rank(mpi_comm_world, rank, error)
  do step = 1, 3
    call random_number(x)
    x = x + 2 - 2 * step
    call mpi_bcast(x, 1, mpi_double_precision, 0, mpi_comm_world, error)
    root = 0
    if (rank == 1) root = sqrt(x + 2) ! invalid
    print *, root
    flush (6)
  end do
  call mpi_finalize(error)
end program
