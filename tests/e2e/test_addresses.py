"""A `calls` replay has the recorded addresses and stale bytes, or says that it has not."""

import os

import pytest

from harness import ALL, MPICH, MPIRR, OPEN_MPI, need_program, record, run

SOURCE = "journal/addresses.cc"
FLAGS = ["-pthread", "-Wno-use-after-free", "-Wno-maybe-uninitialized", "-Wno-stringop-overflow"]
REPEATS = int(os.environ.get("MPIRR_TEST_REPEATS", 2))


def record_addresses(directory, what, *flags, mpi=MPICH, ranks=2, wrapper=(), **options):
    program = mpi.compile(SOURCE, *FLAGS, *flags)
    return record(mpi, ranks, [*wrapper, program, what], directory, engine="calls", **options)


def expect_exact(job, *ranks):
    for rank in ranks:
        assert "mpirr:" not in job.expect_replay(rank).stderr


@pytest.mark.parametrize("mpi", ALL)
def test_addresses_and_stale_bytes_are_as_recorded(mpi, tmp_path):
    ranks = 3 if mpi == MPICH else 2  # More than there are cores take long.
    expect_exact(record_addresses(tmp_path, "look", mpi=mpi, ranks=ranks), 0, ranks - 1)


@pytest.mark.parametrize("limit", ["-s unlimited", "-s 1000"])
def test_they_are_under_any_stack_limit_and_wrapper(limit, tmp_path):
    wrapper = ["sh", "-c", f'ulimit {limit} && "$@"', "sh"]
    expect_exact(record_addresses(tmp_path, "look", "-no-pie", "-O2", wrapper=wrapper, env={"OPENMP": "1"}), 1)


def test_they_are_in_the_debugger(tmp_path):
    job = record_addresses(tmp_path, "look")
    session = job.mpirr("debug", "-r", 1, "--", "-batch", "-ex", "handle SIGPIPE noprint", "-ex", "continue").expect(0)
    assert job.output(1) in session.stdout + session.stderr


@pytest.mark.parametrize("mpi, bug", [(MPICH, "freed"), (OPEN_MPI, "stack"), (MPICH, "overflow")])
def test_a_memory_bug_ends_as_recorded(mpi, bug, tmp_path):
    for attempt in range(REPEATS):
        (directory := tmp_path / str(attempt)).mkdir()
        job = record_addresses(directory, bug, mpi=mpi, status=None)
        assert all(" matches: " in line and "warning" not in line for line in job.verify("--strict"))


def test_threads_may_load_and_unload_libraries(tmp_path):
    record_addresses(tmp_path, "unloading").expect_replay(1)


def test_another_allocator_keeps_the_job_running(tmp_path):
    jemalloc = "/usr/lib/x86_64-linux-gnu/libjemalloc.so.2"
    job = record_addresses(tmp_path, "thread", mpi=OPEN_MPI, wrapper=["env", f"LD_PRELOAD={jemalloc}"])
    assert "the program's allocator is not glibc's" in job.expect_replay(1).stderr


@pytest.mark.parametrize("what, recording, replaying, words", [
    ("thread", [], [], "a second thread allocates memory"),
    ("thread", ["--random-addresses"], [], "they were not kept"),
    ("thread", [], ["--under", "env"], "a tool lays memory out"),
])
def test_a_replay_says_when_they_are_not_kept(what, recording, replaying, words, tmp_path):
    assert words in record_addresses(tmp_path, what, options=recording).expect_replay(1, *replaying).stderr


def test_a_replay_notices_that_the_heap_has_gone_another_way(tmp_path):
    job = record_addresses(tmp_path, "unseen", wrapper=["sh", "-c", 'umask 22 && exec "$@"', "sh"])
    replay = run(["sh", "-c", 'umask 77 && exec "$@"', "sh", MPIRR, "replay", job.recording, "-r", 1]).expect(0)
    assert replay.stdout == job.output(1) and "has been given other blocks of memory" in replay.stderr


def test_scarce_address_space_keeps_the_job_running(tmp_path):
    job = record_addresses(tmp_path, "look", wrapper=[need_program("prlimit"), f"--as={8 << 30}"])
    replay = job.replay(1)
    assert replay.stdout.split("a late library")[0] == job.output(1).split("a late library")[0]
    assert "libBrokenLocale.so.1 lies at another address" in replay.stderr
