! Writes files and standard error, and then ends with units open, as its argument says.
program stops
  use mpi
  integer :: error
  real(8) :: times(5000)
  character(len=8) :: way
  call MPI_Init(error)
  call get_command_argument(1, way)
  times = MPI_Wtime()
  open(10, file='unformatted', form='unformatted')
  write(10) times
  close(10)
  open(11, file='formatted')
  write(11, *) times
  write(0, *) times(1)
  print *, 'time', times(2)
  if (way == 'abort') call MPI_Abort(MPI_COMM_WORLD, 3, error)
  error stop 4
end program
