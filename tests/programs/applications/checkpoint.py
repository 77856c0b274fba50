"""All ranks write one HDF5 file, and read each other's rows back."""

import h5py
import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
with h5py.File("checkpoint.h5", "w", driver="mpio", comm=world) as file:
    field = file.create_dataset("field", (world.size, 1000), dtype="f8")
    with field.collective:
        field[world.rank] = numpy.random.default_rng().random(1000)
with h5py.File("checkpoint.h5", "r", driver="mpio", comm=world) as file:
    print("sum", file["field"][(world.rank + 1) % world.size].sum())
