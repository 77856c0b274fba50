! One subroutine for each of MPI's three Fortran bindings, on two ranks. With an argument, mpi_f08 passes no buffers.

subroutine with_header(secret)
  implicit none
  include 'mpif.h'
  integer :: secret, rank, received, request, status(MPI_STATUS_SIZE), error
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Irecv(received, 1, MPI_INTEGER, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, request, error)
  call MPI_Send(secret, 1, MPI_INTEGER, 1 - rank, 1, MPI_COMM_WORLD, error)  ! mpif.h
  call MPI_Wait(request, status, error)
  print *, 'mpif.h', received, status(MPI_SOURCE), request == MPI_REQUEST_NULL
end subroutine

module callbacks
  use mpi
  implicit none
contains
  subroutine on_delete(comm, key, value, extra, error)
    integer :: comm, key, error, total
    integer(MPI_ADDRESS_KIND) :: value, extra
    call MPI_Allreduce(int(value), total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    print *, 'attribute', total
  end subroutine

  subroutine on_error(comm, code)
    integer :: comm, code, size, error
    call MPI_Comm_size(comm, size, error)
    print *, 'handler', size, MPI_Wtime()
  end subroutine
end module

subroutine with_module(secret)
  use callbacks
  integer :: secret, total, swapped(2), copy, key, handler, error
  integer(MPI_ADDRESS_KIND) :: universe = -1
  logical :: known
  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, universe, known, error)
  print *, 'universe', known, universe
  total = secret
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, copy, error)  ! mpi
  call MPI_Alltoallw([secret, total], [1, 1], [0, 4], [MPI_INTEGER, MPI_INTEGER], &
                     swapped, [1, 1], [4, 0], [MPI_INTEGER, MPI_INTEGER], copy, error)
  print *, 'mpi', total, swapped
  call MPI_Comm_create_errhandler(on_error, handler, error)
  call MPI_Comm_set_errhandler(copy, handler, error)
  call MPI_Bcast(total, 1, MPI_INTEGER, 7, copy, error)
  call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, key, 0_MPI_ADDRESS_KIND, error)
  call MPI_Comm_set_attr(copy, key, int(secret, MPI_ADDRESS_KIND), error)
  call MPI_Comm_free(copy, error)
end subroutine

program bindings
  use mpi_f08
  implicit none
  integer :: rank, secret, gathered(2), which, i
  integer, asynchronous :: received
  type(MPI_Request) :: requests(2)
  type(MPI_Status) :: status
  type(MPI_Message) :: message
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  secret = 0
  do i = 1, 8
    call MPI_Barrier(MPI_COMM_WORLD)
    secret = int(modulo(secret * 1009_8 + int(MPI_Wtime() * 1d9, 8), 400000009_8))
  end do
  call with_header(secret)
  call with_module(secret)
  if (command_argument_count() > 0) then
    call MPI_Finalize()
    stop
  end if
  call MPI_Allgather(secret, 1, MPI_INTEGER, gathered, 1, MPI_INTEGER, MPI_COMM_WORLD)  ! mpi_f08
  call MPI_Isend(secret, 1, MPI_INTEGER, 1 - rank, 2, MPI_COMM_WORLD, requests(1))
  call MPI_Mprobe(1 - rank, 2, MPI_COMM_WORLD, message, status)
  call MPI_Imrecv(received, 1, MPI_INTEGER, message, requests(2))
  call MPI_Waitany(2, requests, which, status)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
  print *, 'mpi_f08', gathered, received, which
  call MPI_Alltoallw([secret, received], [1, 1], [0, 4], [MPI_INTEGER, MPI_INTEGER], &
                     gathered, [1, 1], [4, 0], [MPI_INTEGER, MPI_INTEGER], MPI_COMM_WORLD)
  print *, 'mpi_f08', gathered
  call MPI_Finalize()
end program
