! Rank 0 fills a shared table with the time, and all ranks print its sum.
program shared_window
  use, intrinsic :: iso_c_binding
  use mpi
  implicit none
  integer, parameter :: length = 100000
  integer :: rank, win, unit, error
  integer(MPI_ADDRESS_KIND) :: size, base
  double precision, pointer :: table(:)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  size = merge(8 * length, 0, rank == 0)
  call MPI_Win_allocate_shared(size, 8, MPI_INFO_NULL, MPI_COMM_WORLD, base, win, error)
  call MPI_Win_shared_query(win, 0, size, unit, base, error)
  call c_f_pointer(transfer(base, c_null_ptr), table, [size / unit])
  call MPI_Win_fence(0, win, error)
  if (rank == 0) table = MPI_Wtime()
  call MPI_Win_fence(0, win, error)
  print *, size, sum(table)
  call MPI_Win_free(win, error)
  call MPI_Finalize(error)
end program
