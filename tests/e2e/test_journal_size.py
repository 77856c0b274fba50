"""What a journal costs in space, and what need not be read of it."""

import re

import pytest

from harness import DEBIAN, MPICH, record

FIRST_RECORD = 65536


def size_of(job, rank):
    return (job.recording / f"rank-{rank}/journal").stat().st_size - FIRST_RECORD


def wait(mpi, how, milliseconds, directory, engine="calls"):
    directory.mkdir(exist_ok=True)
    job = record(mpi, 2, [mpi.compile("waiting.c", "-pthread"), how, milliseconds], directory, engine=engine)
    turns, seconds = re.match(r"(\d+) turns in ([\d.]+) s", job.output(1).splitlines()[-1]).groups()
    return job, int(turns), float(seconds)


# Being put off a CPU can upset a clock's pace, so the rate in bytes per second is the benchmark's to measure.
@pytest.mark.parametrize("mpi, how, bytes_per_turn", [
    *((mpi, "wtime", 0.5) for mpi in DEBIAN),
    (MPICH, "clocks", 2), (MPICH, "seldom", 0.01), (MPICH, "random", 0.5), (MPICH, "sleeps", 8),
    (MPICH, "spins", 0.5)])
def test_a_rank_that_waits_hardly_grows_and_replays_exactly(mpi, how, bytes_per_turn, tmp_path):
    job, turns, seconds = wait(mpi, how, 1000, tmp_path)
    idle, _, _ = wait(mpi, how, 0, tmp_path / "idle")
    assert size_of(job, 1) - size_of(idle, 1) < turns * bytes_per_turn
    assert seconds > 0.5
    assert not job.expect_replay(1).messages()
    assert "10 ms behind" in job.mpirr("info").expect(0).stdout


def test_log_folds_a_wait_and_counts_every_call(tmp_path):
    job, turns, _ = wait(MPICH, "wtime", 300, tmp_path)
    calls = job.json("log", "-r", 1)
    assert len([call for call in calls if call["function"] in ("MPI_Wtime", "MPI_Test")]) < 12
    assert sum(call.get("repeats", 1) for call in calls if call["function"] == "MPI_Test") == turns + 1
    assert sum(call.get("repeats", 1) for call in calls) == calls[-1]["number"]


def test_a_wait_under_rr_replays_with_either_engine(tmp_path):
    job, _, _ = wait(MPICH, "clocks", 200, tmp_path, engine="rr")
    for engine in ("rr", "calls"):
        job.expect_replay(1, "--engine", engine)


@pytest.mark.parametrize("how", ["computes", "times", "threads", "calendar", "deadlines"])
def test_computing_is_timed_truly_and_no_clock_goes_back(how, tmp_path):
    job, turns, _ = wait(MPICH, how, 700, tmp_path)
    assert turns > 100 and "no time" not in job.output(1) and "went back" not in job.output(1)


def test_short_delays_in_a_row_keep_their_length(tmp_path):
    job, turns, _ = wait(MPICH, "delays", 500, tmp_path)
    assert int(re.search(r"(\d+) overdue", job.output(1))[1]) < turns / 10
    job.expect_replay(1)


def test_a_query_can_be_added_to_a_loop_of_polls(tmp_path):
    job, _, _ = wait(MPICH, "asks", 50, tmp_path)
    job.expect_replay(1, "--exe", MPICH.compile("waiting.c", "-pthread", "-DQUERIES=2"))


def test_waiting_for_any_of_many_requests_takes_linear_space(tmp_path):
    for count in (300, 3000):
        (directory := tmp_path / str(count)).mkdir()
        job = record(MPICH, 2, [MPICH.compile("any_order.c"), count], directory, engine="calls")
        assert size_of(job, 1) - size_of(job, 0) < 100 * count
        job.expect_replay(1)


@pytest.fixture(scope="module")
def long_job(tmp_path_factory):
    return record(MPICH, 1, [MPICH.compile("echoes.c"), 50_000], tmp_path_factory.mktemp("long"), engine="calls")


def test_a_call_that_sends_and_receives_takes_under_24_bytes(long_job):
    assert size_of(long_job, 0) < 24 * 50_000


def test_only_a_replay_reads_the_data(long_job):
    readers = [("why",), ("log",), ("timeline", "-o", "/dev/stdout")]
    usual = [long_job.mpirr(*command).expect(0).stdout for command in readers]
    data = long_job.recording / "rank-0/data"
    aside = data.rename(long_job.cwd / "data")
    try:
        assert [long_job.mpirr(*command).expect(0).stdout for command in readers] == usual
        long_job.replay(0).expect_refusal("rank-0/data")
    finally:
        aside.rename(data)
