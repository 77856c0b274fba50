"""Correct jobs end under rr. Hangs hide from single runs, so MPIRR_TEST_REPEATS sets the runs for each build."""

import os

import pytest

from harness import ALL, MPICH, record

REPEATS = range(int(os.environ.get("MPIRR_TEST_REPEATS", 1)))
WAYS = ["wildcards", "waiting listener", "polling listener", "exchanges", "busy loops"]


def ways_done(job, rank):
    return [line.partition(":")[0] for line in job.output(rank).splitlines()]


@pytest.mark.parametrize("mpi", ALL)
@pytest.mark.parametrize("repeat", REPEATS)
def test_threads_and_wildcards_end_and_replay(mpi, repeat, tmp_path):
    # Ranks that outnumber the CPUs sleep sooner, so the size varies.
    ranks = 3 - repeat % 2
    job = record(mpi, ranks, [mpi.compile("contention.c", "-pthread"), "threads"], tmp_path)
    assert [ways_done(job, rank) for rank in range(ranks)] == [WAYS] * ranks
    if repeat == 0:
        job.expect_replay(0, "--engine", "rr")


def test_threads_of_a_rank_that_is_not_recorded_end_too(tmp_path):
    job = record(MPICH, 2, [MPICH.compile("contention.c", "-pthread"), "threads"], tmp_path, options=["--ranks", "1"])
    assert ways_done(job, 0) == ways_done(job, 1) == WAYS
