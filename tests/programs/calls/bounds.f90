! Ends in a run-time error, for which gfortran prints a backtrace.
program bounds
  use mpi
  implicit none
  integer :: error, ranks, table(1)
  call MPI_Init(error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  print *, getpid()
  table(ranks + 1) = 0 ! fails
  call MPI_Finalize(error)
end program
