"""Rank 0 hands out tasks to whichever rank is free, and prints the results in the order in which they come."""

from mpi4py import MPI

world = MPI.COMM_WORLD
if world.rank == 0:
    status = MPI.Status()
    for task in [*range(12), *[None] * (world.size - 1)]:
        print(world.recv(status=status), "from", status.source)
        world.send(task, status.source)
else:
    world.send("ready", 0)
    while (task := world.recv(source=0)) is not None:
        world.isend((task, MPI.Wtime()), 0).wait()
print(world.allreduce(MPI.Wtime()), world.allgather(MPI.Get_processor_name()))
