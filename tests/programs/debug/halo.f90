! Rank 1 spoils a cell, which rank 0 receives into a module's allocatable array.
module grid
  implicit none
  type cell
    integer :: age
    real(8) :: heat
  end type
  real(8), allocatable :: u(:,:)
  type(cell) :: hottest
end module

program halo
  use mpi
  use grid
  implicit none
  integer :: rank, step, ierr
  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  allocate(u(32, 0:9))
  u = 1
  do step = 1, 10
    if (rank == 1 .and. step == 7) u(16, 1) = -5 ! spoils
    if (rank == 1) call MPI_Send(u(1, 1), 32, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, ierr)
    if (rank == 0) call MPI_Recv(u(1, 9), 32, MPI_DOUBLE_PRECISION, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierr)
    hottest%age = step ! ages
  end do
  call MPI_Finalize(ierr)
end program
