! Leaks in OpenMP tasks, step after step, until somebody kills it.
program leak
  use mpi
  use iso_fortran_env, only: error_unit
  implicit none
  integer :: error, rank, step, task
  double precision :: total, own

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  do step = 1, 20
    !$omp parallel
    !$omp single
    do task = 1, 4
      !$omp task firstprivate(task)
      call work(task)
      !$omp end task
    end do
    !$omp end single
    !$omp end parallel
    call random_number(own)
    call MPI_Allreduce(own, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
    print *, step, total
  end do
  flush(6)
  if (rank == 0) write (error_unit, '(a, i0)') 'ready to be killed: ', getpid()
  call MPI_Recv(own, 1, MPI_DOUBLE_PRECISION, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
contains
  subroutine work(task)
    integer, intent(in) :: task
    double precision, pointer :: field(:)
    allocate (field(1000))  ! leaks
    field = task
  end subroutine
end program
