"""Rank 0 hands tasks to whichever worker asks first."""

import os
import random
import time

from mpi4py import MPI

world = MPI.COMM_WORLD
if world.rank == 0:
    status = MPI.Status()
    for task in [*range(20), *[None] * (world.size - 1)]:
        result = world.recv(source=MPI.ANY_SOURCE, status=status)
        print(status.source, result)
        world.send(task, dest=status.source)
else:
    print("worker", os.getpid())
    world.send({"pid", str(os.getpid())}, dest=0)
    while (task := world.recv(source=0)) is not None:
        time.sleep(random.random() / 500)
        print(task, time.perf_counter(), hash(str(task)))
        world.send((task, random.random()), dest=0)
