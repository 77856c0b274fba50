"""A signal from a timer or another process reaches its handler at the same point in a `calls` replay."""

import os
import re
import signal

import pytest

from harness import MPICH, MPIRR, OPEN_MPI, Job, record, run, start_recording

SOURCE = "journal/signals.c"


def record_signals(directory, how, *, mpi=MPICH, engine="calls", **options):
    return record(mpi, 2, [mpi.compile(SOURCE, "-pthread", "-lm"), how], directory, engine=engine, **options)


@pytest.mark.parametrize("mpi, how", [(OPEN_MPI, "steps")] + [
    (MPICH, how) for how in ("steps", "threads", "polls", "sleeps", "guarded", "waits", "jump", "taken", "unusual")])
def test_each_signal_comes_where_it_came(mpi, how, tmp_path):
    job = record_signals(tmp_path, how, mpi=mpi)
    for rank in (0, 1):
        assert not job.expect_replay(rank).messages()


def test_the_journal_of_an_rr_recording_has_them_too(tmp_path):
    assert not record_signals(tmp_path, "steps", engine="rr").expect_replay(1, "--engine", "calls").messages()


@pytest.mark.parametrize("how", ["sleeps", "unusual"])
def test_they_come_in_another_build(how, tmp_path):
    record_signals(tmp_path, how).expect_replay(1, "--exe", MPICH.compile(SOURCE, "-pthread", "-lm", "-O2"))


def test_the_batch_system_asks_for_a_checkpoint(tmp_path):
    program = MPICH.compile(SOURCE, "-pthread", "-lm")
    with start_recording(MPICH, 2, [program, "checkpoint"], tmp_path, engine="calls", keep_output=True) as running:
        running.wait_for("ready: ", 2)
        for pid in re.findall(r"ready: (\d+)", running.stderr):
            os.kill(int(pid), signal.SIGUSR1)
        job = Job(MPICH, tmp_path, running.finish().expect(0))
    assert job.expect_replay(0).stdout.startswith("1 signals")
    assert job.verify("--strict") == [f"rank {rank} matches: calls, exit 0" for rank in (0, 1)]


@pytest.mark.parametrize("env, status", [({}, 134), ({"BY_MPI": "1"}, 9)])
def test_a_watchdog_barks_inside_the_call_that_hangs(env, status, tmp_path):
    job = record_signals(tmp_path, "watchdog", env=env, status=None)
    assert "watchdog at" in job.expect_replay(0, status=status).stdout
    assert all(" matches: " in line for line in job.verify("--strict"))
    assert ("MPI_Abort" if env else "MPI_Recv") in job.mpirr("why").stdout


def test_the_debugger_stops_in_the_handler_and_goes_back(tmp_path):
    commands = ["break tick", "continue", "continue", "print progress", "continue", "reverse-continue",
                "print progress", "backtrace"]
    job = record_signals(tmp_path, "steps")
    words = [word for command in commands for word in ("-ex", command)]
    session = job.mpirr("debug", "-r", 1, "--", "-batch", *words).expect(0).stdout
    first, again = re.findall(r"\$\d = (\d+)", session)
    assert first == again and " in step_until " in session


def test_no_timer_runs_in_a_slower_replay(tmp_path):
    job = record_signals(tmp_path, "quiet")
    replay = run(["sh", "-c", 'umask 0 && exec "$@"', "sh", MPIRR, "replay", job.recording, "-r", 1]).expect(0)
    assert replay.stdout == job.output(1) and "1000 s were left" in replay.stdout


@pytest.mark.parametrize("how", ["spin", "blocked"])
def test_a_thread_that_reaches_no_safe_point_gets_its_signal_and_the_replay_warns(how, tmp_path):
    message, = record_signals(tmp_path, how).expect_replay(1).messages()
    assert "SIGALRM came between two events" in message
