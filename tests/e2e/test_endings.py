"""However a job ends, every rank replays up to its end."""

import json
import os
import random
import re
import signal
import time

import pytest

from harness import INTEL, MPICH, OPEN_MPI, Job, record, start_recording, wait_for_computing, wait_until
from harness.processes import FALLBACK

ENGINES = pytest.mark.parametrize("engine", ["rr", "calls"])
SEEDS = [pytest.param(seed, marks=[pytest.mark.slow] if seed > 0 else [])
         for seed in range(int(os.environ.get("MPIRR_TEST_SEEDS", 4)))]


@pytest.fixture(params=["hydra", pytest.param("open-mpi", marks=pytest.mark.slow), "slurm"])
def mpi(request):
    if request.param == "slurm":
        return request.getfixturevalue("slurm").launching(MPICH)
    return MPICH if request.param == "hydra" else OPEN_MPI


def expect_all_replay(job, engine, ranks=2):
    """With `engine` None, either will do. Returns each rank's status."""
    statuses = [rank["status"] for rank in job.json("info")["ranks"]]
    assert len(statuses) == ranks
    for rank, status in enumerate(statuses):
        job.expect_replay(rank, *(["--engine", engine] if engine else []), status=status, may_fall_back=not engine)
    return statuses


def end_hung_job(mpi, engine, cwd, end, *, way="hang", **options):
    """Calls end(running) once both ranks are stuck."""
    command = [mpi.compile("endings.c"), way]
    with start_recording(mpi, 2, command, cwd, engine=engine, keep_output=True, **options) as running:
        running.wait_for("waits as pid", count=2)
        end(running)
        job = Job(mpi, cwd, running.finish())
        running.expect_no_survivors()
    return job


def pid_of(running, rank):
    return int(re.search(rf"rank {rank} waits as pid (\d+)", running.stderr).group(1))


@pytest.mark.parametrize("mpi", [MPICH, INTEL])
def test_after_one_ranks_sigsegv_all_three_replay(mpi, tmp_path):
    job = record(mpi, 3, [mpi.compile("endings.c"), "segv"], tmp_path, status=None)
    assert job.result.status != 0 or mpi.loses_statuses, job.result
    assert "mpirr debug rec -r 1 --at end" in job.result.stderr, job.result
    assert expect_all_replay(job, "rr", ranks=3)[1] == 139
    assert job.mpirr("replay", "--engine", "rr").expect(139).stdout == job.output(1)


@ENGINES
@pytest.mark.parametrize("way, status, cause", [
    ("segv", 139, "signal"), ("mpi-abort", 7, "abort"), ("exit", 3, "exit")])
def test_a_rank_fails(mpi, engine, way, status, cause, tmp_path):
    job = record(mpi, 2, [mpi.compile("endings.c"), way], tmp_path, engine=engine, status=None)
    if way == "mpi-abort" and not mpi.start:
        job.result.expect(7)
    assert job.result.status != 0 or mpi.loses_statuses, job.result
    assert expect_all_replay(job, engine)[1] == status
    why = job.json("why")
    assert (why["cause"], why["culprits"]) == (cause, [1])


@ENGINES
def test_one_rank_is_killed_while_it_computes(mpi, engine, tmp_path):
    def kill(running):
        wait_for_computing(pid_of(running, 1))
        os.kill(pid_of(running, 1), signal.SIGKILL)

    job = end_hung_job(mpi, engine, tmp_path, kill, way="spin")
    assert expect_all_replay(job, engine)[1] == 137
    assert job.json("why")["culprits"] == [1]


def press_ctrl_c(running):
    running.process.send_signal(signal.SIGINT)


def press_ctrl_c_twice(running):
    # Two signals that are pending together count as one.
    press_ctrl_c(running)
    status = f"/proc/{running.process.pid}/status"
    wait_until(lambda: not os.path.exists(status) or re.search(r"ShdPnd:\t0+\n", open(status).read()), "the first")
    press_ctrl_c(running)


@ENGINES
@pytest.mark.parametrize("end", [press_ctrl_c, press_ctrl_c_twice, lambda running: running.process.kill()],
                         ids=["ctrl-c", "ctrl-c-twice", "launcher-killed"])
def test_the_user_ends_the_job(mpi, engine, end, tmp_path):
    # Else srun only prints the job's state at the first Ctrl-C.
    env = {"SLURM_DISABLE_STATUS": "1"} if end is press_ctrl_c else {}
    job = end_hung_job(mpi, engine, tmp_path, end, env=env)
    # Slurm then kills every process of the step at once, rr included.
    assert 0 not in expect_all_replay(job, None if mpi.start else engine)


@ENGINES
def test_the_launchers_time_limit(mpi, engine, request, tmp_path):
    # A limit that is real would race with the job's start. These take the same path in each launcher, at our moment.
    def expire(running):
        if mpi.start:
            request.getfixturevalue("slurm").cancel_jobs()
        else:
            running.process.terminate()

    assert 0 not in expect_all_replay(end_hung_job(mpi, engine, tmp_path, expire), engine)


@ENGINES
def test_timeout_ends_the_job_with_124(mpi, engine, tmp_path):
    for limit in (1, 4, 16, 64):  # Until it is above the time that this machine needs to start the job.
        cwd = tmp_path / str(limit)
        cwd.mkdir()
        job = record(mpi, 2, [mpi.compile("endings.c"), "spin"], cwd, engine=engine, status=124,
                     options=["--timeout", limit])
        stacks = {rank for stack in job.json("why")["stacks"] for rank in stack["ranks"]}
        if job.result.stderr.count("waits as pid") == 2 and stacks == {0, 1}:
            break
    assert [rank["ended_by"] for rank in job.json("info")["ranks"]] == ["timeout"] * 2
    assert (job.recording / "timeout").exists()
    job.expect_replay(0, "--engine", engine, status=137)
    assert stacks == {0, 1}


def test_a_rank_that_started_late_saves_its_stack_too(tmp_path):
    # Its time would be up much later, so it is the launcher's SIGTERM that finds it. A rank whose time is up leaves a
    # mark and ends; a real limit would race with the job's start, so the test does both for rank 0.
    def expire(running):
        wait_for_computing(pid_of(running, 1))
        (tmp_path / "rec/timeout").touch()
        os.kill(pid_of(running, 0), signal.SIGKILL)

    job = end_hung_job(OPEN_MPI, "calls", tmp_path, expire, way="spin", options=["--timeout", "1h"])
    assert job.json("info")["ranks"][1]["ended_by"] == "timeout"
    assert any(1 in stack["ranks"] for stack in job.json("why")["stacks"])


def test_if_rr_is_killed_the_journal_replays(tmp_path):
    def kill_rr(running):
        status = open(f"/proc/{pid_of(running, 1)}/status").read()
        os.kill(int(re.search(r"TracerPid:\t(\d+)", status).group(1)), signal.SIGKILL)

    job = end_hung_job(MPICH, "rr", tmp_path, kill_rr)
    assert "rr was lost to SIGKILL" in job.result.stderr
    assert FALLBACK.search(job.expect_replay(1, status=137, may_fall_back=True).stderr)
    assert FALLBACK.search(job.verify("-r", 1, may_fall_back=True)[0])
    job.replay(1, "--engine", "rr").expect_refusal("rr was lost")
    job.expect_replay(0, "--engine", "rr", status=job.json("info")["ranks"][0]["status"])


@ENGINES
def test_max_size(engine, tmp_path):
    command = [MPICH.compile("flood.c"), 64 if engine == "calls" else 4096]
    job = record(MPICH, 2, command, tmp_path, engine=engine, status=None, options=["--max-size", "16M"])
    replay = job.replay(1, "--engine", engine)
    assert replay.stdout.count("\n") > 3 and job.output(1).startswith(replay.stdout), replay
    if engine == "calls":
        assert job.result.status == 0 and job.output(1).endswith("done\n"), job.result
        assert replay.status == 125 and "no data from call" in replay.stderr, replay
    else:
        assert job.result.status == 125 and "reached --max-size" in job.result.stderr, job.result
        assert [" rr, " in line for line in job.verify()] == [True, True]


@ENGINES
@pytest.mark.parametrize("seed", SEEDS)
def test_a_kill_at_a_random_moment(engine, seed, tmp_path):
    chance = random.Random(seed)
    command = [MPICH.compile("flood.c"), 1 << 20]
    with start_recording(MPICH, 2, command, tmp_path, engine=engine, keep_output=True) as running:
        outputs = [tmp_path / f"out.{rank}" for rank in (0, 1)]
        wait_until(lambda: all(path.exists() and path.stat().st_size > 0 for path in outputs), "the first round")
        time.sleep(chance.uniform(0, 0.03))  # The moment itself is what varies.
        start = json.loads((tmp_path / f"rec/rank-{chance.randrange(2)}/start.json").read_text())["content"]
        os.kill(start[chance.choice(["front", "keeper"])]["pid"], signal.SIGKILL)
        job = Job(MPICH, tmp_path, running.finish())
        running.expect_no_survivors()
    assert len(job.verify(may_fall_back=True)) == 2
    for rank in (0, 1):
        replayed, printed = job.replay(rank, may_fall_back=True).stdout, job.output(rank)
        assert replayed and (replayed.startswith(printed) or printed.startswith(replayed))
        assert replayed.count("\n") >= printed.count("\n") - 1


@pytest.mark.parametrize("seed", SEEDS)
def test_a_kill_at_a_random_moment_of_a_short_job(seed, tmp_path):
    """Anywhere from before the program's exec, through MPI_Init, to the closing of its trace."""
    with start_recording(MPICH, 2, [MPICH.compile("wildcards.c")], tmp_path) as running:
        starts = [tmp_path / f"rec/rank-{rank}/start.json" for rank in (0, 1)]
        wait_until(lambda: all(path.exists() for path in starts), "both starts")
        time.sleep(random.Random(seed).uniform(0, 1) ** 3)
        running.process.kill()
        running.expect_no_survivors()
    job = Job(MPICH, tmp_path)
    assert [line.split(",")[0] for line in job.verify()] == ["rank 0 matches: rr", "rank 1 matches: rr"]
