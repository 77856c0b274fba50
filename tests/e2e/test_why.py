"""`mpirr why` on real jobs with known faults."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import DEBIAN, MPICH, OPEN_MPI, Job, record, start_recording, wait_until
from harness.source_marks import line_of, marked_line

SOURCE = "why/faults.c"


def at(mark):
    return marked_line(SOURCE, mark)


def is_deadlocked(why):
    return why["cause"] == "deadlock" and all(state["call"] for state in why["states"])


def record_hang(mpi, arguments, cwd, *, until=is_deadlocked, ready=4, engine="calls", options=()):
    """Watches the running job with `why` itself, and kills mpirun once the job has come to rest."""
    job = Job(mpi, cwd)
    with start_recording(mpi, 4, [mpi.compile(SOURCE), *arguments], cwd, engine=engine, options=options) as running:
        running.wait_for("ready", ready)
        wait_until(lambda: until(job.json("why")), "the job to hang")
        os.kill(running.process.pid, signal.SIGKILL)
        running.finish()
        running.expect_no_survivors()
    return job


def expect_why(job, cause, culprits, *texts):
    why = job.json("why")
    text = job.mpirr("why").expect(0).stdout
    assert (why["cause"], why["culprits"]) == (cause, culprits), text
    assert all(part in text for part in texts), text
    assert text.splitlines()[-1].strip() == why["command"]
    return why


# The fault, its culprits, and what the text must say.
DEADLOCKS = [
    (MPICH, "receive-cycle", [1, 2], [f"ranks 1-2: MPI_Recv at {at('cycle')}", "ranks 1-2 wait for each other",
                                      f"ranks 0,3: MPI_Allreduce at {at('bystanders')}"]),
    (OPEN_MPI, "receive-cycle", [1, 2], ["rank 1: waiting for a message from rank 2 with tag 0"]),
    (MPICH, "synchronous-cycle", [0, 1, 2], ["rank 2: waiting for rank 0 to receive"]),
    (MPICH, "large-send-cycle", [2, 3], ["rank 2 to rank 3, tag 0, on MPI_COMM_WORLD: 4194304 bytes"]),
    (MPICH, "receive-from-itself", [2], ["rank 2 waits for itself"]),
    (MPICH, "probe-cycle", [0, 1], [f"with any tag on the communicator from {at('copy')}"]),
    (MPICH, "wrong-tag", [0, 3], [f"MPI_Send at {at('tag-send')}", f"MPI_Recv at {at('tag-receive')} asks for tag 8"]),
    (MPICH, "wrong-communicator", [1, 2], [f"on the communicator from {at('copy')}", "asks for MPI_COMM_WORLD"]),
    (MPICH, "one-message-too-few", [0], ["a message from any rank"]),
    (MPICH, "request", [2], [f"a message from rank 2 with tag 0 (MPI_Irecv at {at('request')})"]),
    (MPICH, "polling-cycle", [0, 1], ["polling with MPI_Test", "would have stopped polling"]),
    (MPICH, "skipped-collective", [2], ["ranks 0-1,3: MPI_Allreduce", "waiting for rank 2 to join"]),
    (MPICH, "extra-collective", [1], ["ranks 0,2-3: MPI_Finalize"]),
    (MPICH, "wrong-root", [0], [f"rank 0: MPI_Bcast(bytes=4194304, root=1) at {at('root')}"]),
    (OPEN_MPI, "wrong-collective", [3], ["rank 3: MPI_Barrier()", "ranks 0-2: MPI_Allreduce(bytes=4, op=MPI_SUM)"]),
]


@pytest.mark.parametrize("mpi, fault, culprits, texts", DEADLOCKS, ids=[f"{row[0]}-{row[1]}" for row in DEADLOCKS])
def test_deadlock(mpi, fault, culprits, texts, tmp_path):
    expect_why(record_hang(mpi, ["hang", fault], tmp_path), "deadlock", culprits, *texts)


FAILURES = [
    (MPICH, "segfault", "signal", 2, f"Rank 2 crashed with SIGSEGV at {at('segfault')}."),
    (OPEN_MPI, "segfault", "signal", 2, f"Rank 2 crashed with SIGSEGV at {at('segfault')}."),
    (MPICH, "bad-buffer", "signal", 2, f"Rank 2 crashed with SIGSEGV in MPI_Send at {at('bad-buffer')}."),
    (MPICH, "abort", "signal", 1, f"Rank 1 crashed with SIGABRT at {at('abort')}."),
    (MPICH, "mpi-abort", "abort", 3, f"Rank 3 called MPI_Abort with code 42 at {at('mpi-abort')}."),
    (OPEN_MPI, "mpi-abort", "abort", 3, f"Rank 3 called MPI_Abort with code 42 at {at('mpi-abort')}."),
    (MPICH, "truncation", "abort", 1, f"Rank 1 was aborted by an MPI error in MPI_Recv at {at('truncation')}: MPI_ERR"),
    (MPICH, "exit", "exit", 1, f"Rank 1 exited with status 3 at {at('exit')}."),
    (MPICH, "no-finalize", "exit", 2, "Rank 2 exited without MPI_Finalize"),
    (MPICH, "killed", "killed", 3, "Rank 3 was killed by SIGKILL"),
]


@pytest.mark.parametrize("mpi, fault, cause, rank, text", FAILURES, ids=[f"{row[0]}-{row[1]}" for row in FAILURES])
def test_failure(mpi, fault, cause, rank, text, tmp_path):
    job = record(mpi, 4, [mpi.compile(SOURCE), "fail", fault], tmp_path, engine="calls", status=None)
    why = expect_why(job, cause, [rank], text)
    assert why["failure"]["rank"] == rank and "mpirr" not in why["summary"]
    assert f" -r {rank} --at " in why["command"]
    assert job.json("log") == job.json("log", "-r", rank)


def test_crash_under_rr(tmp_path):
    job = record(MPICH, 3, [MPICH.compile(SOURCE), "fail", "segfault"], tmp_path, engine="rr", status=None)
    why = expect_why(job, "signal", [2])
    assert line_of(why["failure"]["location"]) == at("segfault")
    assert [frame["function"] for frame in why["failure"]["stack"]] == ["failures", "main"]
    assert "Caught signal 11" in job.result.stderr, "UCX's own handler must still run"
    job.expect_replay(2, "--engine", "rr", status=128 + signal.SIGSEGV)


def others_wait(why):
    return why["culprits"] == [1] and [0, 2, 3] in [state["ranks"] for state in why["states"] if state["call"]]


@pytest.mark.parametrize("engine", ["calls", "rr"])
def test_every_thread_of_a_spinning_rank_is_found(engine, tmp_path):
    # With a --timeout, stacks are also saved when the launcher dies first, so the test need not race a clock.
    job = record_hang(MPICH, ["fail", "spin"], tmp_path, until=others_wait, ready=5, engine=engine,
                      options=["--timeout", "1h"])
    why = expect_why(job, "killed", [1], f"rank 1: outside MPI at {at('spin')}", f"sleep_for_ever at {at('sleep')}",
                     f"ranks 0,2-3: MPI_Barrier at {at('barrier')}")
    assert why["unknown"] == []
    assert sorted(rank for stack in why["stacks"] if stack["main"] for rank in stack["ranks"]) == [0, 1, 2, 3]


@pytest.mark.parametrize("arguments, culprit", [(["fail", "neighbours"], 0), (["hang", "spin-after-finalize"], 2)])
def test_a_rank_that_only_takes_long_is_no_deadlock(arguments, culprit, tmp_path):
    def is_found(why):
        assert why["cause"] == "running", why
        return why["culprits"] == [culprit]

    expect_why(record_hang(MPICH, arguments, tmp_path, until=is_found, ready=5), "killed", [culprit])


def test_a_limit_on_cpu_time_does_not_hide_a_deadlock(tmp_path):
    job = Job(MPICH, tmp_path)
    command = [MPICH.compile(SOURCE), "hang", "receive-cycle"]
    with start_recording(MPICH, 4, command, tmp_path, engine="calls") as running:
        running.wait_for("ready", 4)
        wait_until(lambda: is_deadlocked(job.json("why")), "the job to hang")
        keeper = json.loads((job.recording / "rank-0/start.json").read_text())["content"]["keeper"]["pid"]
        os.kill(int(Path(f"/proc/{keeper}/task/{keeper}/children").read_text()), signal.SIGXCPU)
        running.finish()
        running.expect_no_survivors()
    expect_why(job, "deadlock", [1, 2])


def test_rank_that_never_reaches_the_pmi_barrier(tmp_path):
    def at_the_barrier(why):
        return ("PMI barrier" in why["summary"] and others_wait(why)
                and all("cmd=barrier_in" in (tmp_path / f"rec/rank-{rank}/pmi").read_text() for rank in (0, 2, 3)))

    job = record_hang(MPICH, ["hang", "late-start"], tmp_path, until=at_the_barrier, ready=1,
                      options=["--timeout", "1h"])
    expect_why(job, "killed", [1], "rank 1, which never reached the PMI barrier", f"outside MPI at {at('spin')}")
    assert job.json("log", "-r", 0, "--pmi")[-1]["message"] == "cmd=barrier_in"
    job.mpirr("log", "-r", 1).expect_refusal("never initialised MPI")


def test_sound_job_that_times_out_is_no_deadlock(tmp_path):
    # This holds wherever the time limit finds the ranks, in start-up too.
    job = record(MPICH, 4, [MPICH.compile(SOURCE), "hang", "none"], tmp_path, engine="calls",
                 options=["--timeout", "700ms"], status=124)
    why = job.json("why")
    assert (why["cause"], why["mismatches"]) == ("timeout", [])


@pytest.mark.slow
def test_sound_job_can_be_read_while_it_runs(tmp_path):
    job = Job(MPICH, tmp_path)
    with start_recording(MPICH, 2, [MPICH.compile(SOURCE), "hang", "none"], tmp_path, engine="calls",
                         options=["--max-size", "1M"]) as running:
        wait_until(lambda: all((job.recording / f"rank-{rank}/start.json").exists() for rank in (0, 1)), "the ranks")
        for _ in range(10):
            why = job.json("why")
            assert (why["cause"], why["mismatches"]) == ("running", []), why
            assert len(job.json("info")["ranks"]) == 2
        running.wait_for("ready", 2)


@pytest.mark.parametrize("mpi", DEBIAN)
def test_sound_job_accuses_nobody(mpi, tmp_path):
    job = record(mpi, 4, [mpi.compile("why/messages.c")], tmp_path, engine="calls")
    why = expect_why(job, "ok", [])
    assert why["mismatches"] == why["unreceived"] == why["unknown"] == []


def test_partial_recordings(tmp_path):
    job = record_hang(MPICH, ["hang", "receive-cycle"], tmp_path)
    shutil.rmtree(job.recording / "rank-3")
    expect_why(job, "deadlock", [1, 2], "What rank 3 did, which was not recorded")
    shutil.rmtree(job.recording / "rank-2")
    expect_why(job, "killed", [], "What ranks 2-3 did, which were not recorded", "a message from rank 2")


def test_rebuilt_program_gives_no_lines_and_its_copy_does(tmp_path):
    program = tmp_path / "app"
    shutil.copy(MPICH.compile(SOURCE), program)
    job = record(MPICH, 3, [program, "fail", "segfault"], tmp_path, engine="calls", status=None)
    shutil.copy(MPICH.compile("why/messages.c"), program)
    why = expect_why(job, "signal", [2], "app has changed since it was recorded", "SIGSEGV at app+0x")
    assert ".c:" not in json.dumps(why["states"])

    copy = job.recording / "rank-2" / "root" / program.relative_to("/")
    copy.parent.mkdir(parents=True)
    shutil.copy(MPICH.compile(SOURCE), copy)
    expect_why(job, "signal", [2], f"SIGSEGV at {at('segfault')}")
