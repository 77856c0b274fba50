"""Jobs of 3 ranks whose causes are Python lines."""

import sys

from mpi4py import MPI

world = MPI.COMM_WORLD


def größe(table):
    return table[world.rank]  # @lookup


def total(value):
    return world.allreduce(value)  # @total


def raises():
    try:
        größe({})
    except KeyError:
        import traceback
        traceback.print_exc()
    total(1)  # @first
    total(größe({0: 1, 1: 1}))  # @second


def lone():
    import h5py
    with h5py.File("out.h5", "w", driver="mpio", comm=world) as file:
        if world.rank == 2:
            file.create_dataset("extra", (4,), "f8")
        file.create_dataset("usual", (3,), "f8")[world.rank] = 1


globals()[sys.argv[1]]()
