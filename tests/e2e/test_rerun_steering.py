"""A rerun makes each choice as recorded: in programs of races that a seed makes up, and in every family of calls."""

import os

import pytest

from harness import ALL, DEBIAN, MPICH, OPEN_MPI, record

RANKS = 3
PHASES = 12
# For a longer search, as in MPIRR_TEST_SEEDS=100.
SEEDS = int(os.environ.get("MPIRR_TEST_SEEDS", 1))


def record_races(mpi, seed, cwd, *ending, engine="order", phases=PHASES):
    command = [mpi.compile("racy/racy.c", "-pthread"), seed, phases, *ending]
    return record(mpi, RANKS, command, cwd, engine=engine, status=None if ending else 0)


# An odd seed has threads, and an even one windows.
@pytest.mark.parametrize("mpi, seed", [(mpi, place * 1000 + seed) for place, mpi in enumerate(ALL)
                                       for seed in range(2 * SEEDS)])
def test_a_program_of_races_does_the_same_in_three_reruns(mpi, seed, tmp_path):
    job = record_races(mpi, seed, tmp_path)
    assert job.output(0).count("phase") == PHASES
    for _ in range(3):
        job.expect_rerun()
