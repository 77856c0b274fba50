"""What the end-to-end tests share: processes with deadlines, the MPI builds, and recorded jobs."""

from .jobs import Job, record, start_recording
from .mpis import ALL, DEBIAN, INTEL, MPICH, MPICH5_OFI, MPICH5_UCX, MVAPICH, OPEN_MPI, OPEN_MPI5, Mpi, compile_plain
from .paths import BUILD, MPIRR, PROGRAMS, SOURCE
from .processes import Result, Running, mpirr, run, wait_for_computing, wait_until
from .requirements import has_counters, need_program, need_rr, unavailable

__all__ = [
    "ALL", "BUILD", "DEBIAN", "INTEL", "MPICH", "MPICH5_OFI", "MPICH5_UCX", "MPIRR", "MVAPICH", "OPEN_MPI", "OPEN_MPI5",
    "PROGRAMS", "SOURCE", "Job", "Mpi", "Result", "Running", "compile_plain", "has_counters", "mpirr", "need_program",
    "need_rr", "record", "run", "start_recording", "unavailable", "wait_for_computing", "wait_until",
]
