"""A rerun makes each choice as recorded: in programs of races that a seed makes up, and in every family of calls."""

import os
import signal

import pytest

from harness import ALL, DEBIAN, INTEL, MPICH, MPICH5_UCX, OPEN_MPI, Job, mpirr, record, start_recording

RANKS = 3
PHASES = 12
# For a longer search, as in MPIRR_TEST_SEEDS=100.
SEEDS = int(os.environ.get("MPIRR_TEST_SEEDS", 1))
MATCHES = "the rerun matches"


def seeded(mpis):
    """An odd seed has threads, and an even one windows. The MPIs beyond Debian's take turns with those."""
    return [(mpi, ALL.index(mpi) * 1000 + seed) for mpi in mpis for seed in range(2 * SEEDS)
            if mpi in DEBIAN or SEEDS > 1 or seed == ALL.index(mpi) % 2]


def races(mpi, seed, *ending, phases=PHASES):
    return [mpi.compile("racy/racy.c", "-pthread"), seed, phases, *ending]


def expect_match(job, *arguments, **options):
    result = job.expect_rerun(*arguments, **options)
    assert MATCHES in result.messages(), repr(result)


def expect_replays(job, recording, rank, status=0):
    assert mpirr("replay", recording, "-r", rank, cwd=job.cwd).expect(status).stdout == job.output(rank)


@pytest.mark.parametrize("mpi, seed", seeded(ALL))
def test_a_program_of_races_does_the_same_in_three_reruns(mpi, seed, tmp_path):
    job = record(mpi, RANKS, races(mpi, seed), tmp_path, engine="order")
    assert job.output(0).count("phase") == PHASES
    expect_match(job)
    expect_match(job, "--ranks", seed % RANKS, "-o", "full")
    expect_match(job, recording="full")
    expect_replays(job, "full", seed % RANKS)


def test_the_races_are_real(tmp_path):
    outputs = {MPICH.run(RANKS, races(MPICH, 0), cwd=tmp_path).expect(0).stdout.splitlines()[-1] for _ in range(2)}
    assert len(outputs) == 2


@pytest.mark.parametrize("mpi, seed", seeded(DEBIAN))
def test_a_failure_amid_open_wildcards_comes_again(mpi, seed, tmp_path):
    job = record(mpi, RANKS, races(mpi, seed, "abort" if seed % 4 < 2 else "crash", phases=3), tmp_path,
                 engine="order", status=None)
    assert sum("fails" in job.output(rank) for rank in range(RANKS)) == 1
    expect_match(job, status=None)


@pytest.mark.parametrize("ending", ["crash", "abort", "exit"])
def test_a_thread_fails_only_once_the_others_have_made_their_calls(ending, tmp_path):
    job = record(MPICH, 2, [MPICH.compile("lagging_thread.c", "-pthread"), ending], tmp_path, engine="order",
                 status=None)
    (tmp_path / "lag").touch()
    expect_match(job, status=None)


@pytest.mark.parametrize("mpi", ALL)
def test_a_rank_whose_polls_fail_still_moves_its_messages(mpi, tmp_path):
    expect_match(record(mpi, 2, [mpi.compile("sends_while_polling.c")], tmp_path, engine="order", status=None),
                 status=None)


def test_a_hang_amid_open_wildcards_comes_again(tmp_path):
    job = record(MPICH, RANKS, races(MPICH, 2, "hang", phases=2), tmp_path, engine="order", options=["--timeout", 3],
                 status=124)
    assert sum("fails" in job.output(rank) for rank in range(RANKS)) == 1
    expect_match(job, status=124)


@pytest.mark.parametrize("mpi", [mpi for mpi in ALL if mpi != MPICH5_UCX])
def test_every_family_of_calls_is_rerun(mpi, tmp_path):
    job = record(mpi, 2, [mpi.compile("calls/families.c", "-pthread")], tmp_path, engine="order")
    job.expect_rerun("--ranks", 1, "-o", "full")
    expect_replays(job, "full", 1)


@pytest.mark.parametrize("mpi", [OPEN_MPI, INTEL])
def test_the_fortran_bindings_are_rerun(mpi, tmp_path):
    command = [mpi.compile("calls/bindings.f90"), *(["no-buffers"] if mpi == INTEL else [])]
    expect_match(record(mpi, 2, command, tmp_path, engine="order"))


@pytest.mark.parametrize("mpi", DEBIAN)
def test_a_shared_window_is_shared_again(mpi, tmp_path):
    command = [mpi.compile("calls/shared_window.c"), 300_000, "ways", "neighbours", "filled", "put"]
    job = record(mpi, 2, command, tmp_path, engine="order")
    expect_match(job, "--ranks", 1, "-o", "full")
    expect_replays(job, "full", 1)


@pytest.mark.parametrize("how", ["steps", "polls", "sleeps"])
def test_timers_fire_where_they_did(how, tmp_path):
    job = record(MPICH, 2, [MPICH.compile("journal/signals.c", "-pthread", "-lm"), how], tmp_path, engine="order")
    expect_match(job, "--ranks", 1, "-o", "full")
    expect_replays(job, "full", 1)


def test_a_signal_from_the_batch_system_comes_where_it_came(tmp_path):
    command = [MPICH.compile("journal/signals.c", "-pthread", "-lm"), "checkpoint"]
    with start_recording(MPICH, 2, command, tmp_path, engine="order", keep_output=True) as running:
        running.wait_for("ready: ", 2)
        running.process.send_signal(signal.SIGUSR1)
        job = Job(MPICH, tmp_path, running.finish().expect(0))
    assert job.output(0).startswith("1 signals")
    expect_match(job)
