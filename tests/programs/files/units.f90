! Fortran opens every file for reading and writing. Each rank continues from its restart file, and overwrites it.
program units
  use mpi
  implicit none
  integer :: rank, ranks, error, step
  real(8) :: field(50000), offset
  character(16) :: own, other

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  write (own, '(a, i0)') 'restart.', rank
  write (other, '(a, i0)') 'field.', mod(rank + 1, ranks)
  call random_seed()
  call random_number(field)

  open (10, file=own)
  read (10, *) offset
  rewind (10)
  write (10, *) offset + field(1)
  close (10)

  open (11, status='scratch', access='direct', recl=8*size(field))
  do step = 1, 8
    write (11, rec=step) field*step + offset
  end do
  do step = 8, 1, -1
    read (11, rec=step) field
    print *, sum(field)
  end do
  close (11)

  write (own, '(a, i0)') 'field.', rank
  open (12, file=own, form='unformatted', status='replace')
  write (12) field
  close (12)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  open (12, file=other, form='unformatted', status='old')
  read (12) field
  close (12)
  print *, sum(field)

  if (rank == 0) then
    open (13, file='log', position='append')
    write (13, *) sum(field)
    close (13)
    open (14, file='stale')
    close (14, status='delete')
  end if
  call MPI_Finalize(error)
end program
