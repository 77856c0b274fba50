"""A recording leaves its job room: on the disk, and under `ulimit -f`."""

import os
from contextlib import contextmanager
from dataclasses import replace

import pytest

from harness import MPICH, MPIRR, compile_plain, mpirr, need_program, need_rr, record, run
from harness.hosts import two_hosts

ENGINES = pytest.mark.parametrize("engine", ["rr", "calls"])
MIB = 1 << 20


@contextmanager
def small_disk(directory, size):
    """Gives the host that has it. Afterwards the directory holds a copy of what the disk did."""
    copy = directory.with_name("copy")
    with two_hosts() as (host, _):
        directory.mkdir()
        host.run("mount", "-t", "tmpfs", "-o", f"size={size}", "small", directory)
        yield host
        host.run("cp", "-r", directory, copy)
    copy.replace(directory)


def free_bytes(host, directory):
    return int(host.run("df", "-B1", "--output=avail", directory).stdout.split()[1])


def expect_first_part(job, rank, engine, cause):
    replay = job.replay(rank, "--engine", engine).expect(125)
    assert replay.stdout.count("\n") > 3 and job.output(rank).startswith(replay.stdout), replay
    assert "incomplete" in replay.stderr and cause in replay.stderr, replay


@pytest.mark.parametrize("engine, ranks", [("calls", 2), pytest.param("calls", 5, marks=pytest.mark.slow), ("rr", 2)])
def test_the_results_fit_on_the_disk_that_the_recording_would_fill(engine, ranks, tmp_path):
    with small_disk(tmp_path / "rec", 64 * MIB) as host:
        mpi = replace(MPICH, start=(*host.enter, MPICH.tool("mpiexec"), "-hosts", "127.0.0.1"))
        command = [MPICH.compile("steady.c"), 800 // ranks, "rec/result"]
        job = record(mpi, ranks, command, tmp_path, engine=engine)
        assert 4 * MIB < free_bytes(host, job.recording) < 32 * MIB
    for rank in range(ranks):
        assert (job.recording / f"result.{rank}").stat().st_size == MIB and job.output(rank).endswith("done\n")
    assert sum("rr trace ends early" in line for line in job.result.messages()) == (engine == "rr"), job.result
    assert job.mpirr("info").expect(0).stdout.count("rr trace ends early") == (ranks if engine == "rr" else 0)
    for rank in (0, 1):
        expect_first_part(job, rank, engine, "the disk")
    if engine == "rr":
        need_program("gdb")
        assert " main (" in job.mpirr("debug", "-r", 0, "--at", "end", "--", "-batch", "-ex", "bt").stdout


def test_the_copy_of_the_output_leaves_room_too(tmp_path):
    with small_disk(tmp_path / "rec", 8 * MIB) as host:
        script = '"$0" record -o rec --engine calls sh -c "yes | head -c 16M; yes | head -c 1M > rec/result" | wc -c'
        assert run([*host.enter, "env", "-C", tmp_path, "sh", "-c", script, MPIRR]).expect(0).stdout == f"{16 * MIB}\n"
    assert (tmp_path / "rec/result").stat().st_size == MIB


def test_rr_outlives_a_disk_that_the_job_itself_has_filled(tmp_path):
    need_rr()
    # The trace takes all that is read from the device, and none of what is written.
    script = ("head -c 8M /dev/urandom > /dev/null; echo $$; cat /dev/zero > rec/filler; "
              "head -c 16M /dev/urandom > /dev/null; echo done")
    with small_disk(tmp_path / "rec", 32 * MIB) as host:
        recorder = [MPIRR, "record", "-o", "rec", "--engine", "rr"]
        recorded = run([*host.enter, "env", "-C", tmp_path, *recorder, "sh", "-c", script]).expect(0)
    assert recorded.stdout.endswith("\ndone\n") and "rr trace ends early" in recorded.stderr, recorded
    replay = mpirr("replay", tmp_path / "rec").expect(125)
    assert "incomplete" in replay.stderr and "done" not in replay.stdout, replay


def limited(size):
    return ["prlimit", f"--fsize={size}"]


@ENGINES
def test_ulimit_f_acts_as_max_size_does(engine, tmp_path):
    mpi = replace(MPICH, start=(*limited(16 * MIB), MPICH.tool("mpiexec")))
    job = record(mpi, 2, [MPICH.compile("steady.c"), 300, "result"], tmp_path, engine=engine, status=None)
    if engine == "calls":
        assert job.result.status == 0 and job.output(1).endswith("done\n"), job.result
        return expect_first_part(job, 1, engine, "ulimit -f")
    assert job.result.status == 125, job.result
    assert sum("ended the job" in line and "ulimit -f" in line for line in job.result.messages()) == 1, job.result
    for rank in (0, 1):
        replay = job.replay(rank, "--engine", "rr")
        assert replay.stdout.count("\n") > 3 and job.output(rank).startswith(replay.stdout), replay
        # On a busy machine the limit may come before the keeper's next look.
        assert replay.status != 125 or "it reached ulimit -f" in replay.stderr, replay


def test_a_trace_that_passes_ulimit_f_at_one_stroke_replays_up_to_there(tmp_path):
    need_rr()
    script = "echo $$; dd if=/dev/urandom of=/dev/null bs=32M count=1 iflag=fullblock status=none; exec sleep 1000"
    recorded = run([*limited(8 * MIB), MPIRR, "record", "--engine", "rr", "sh", "-c", script], cwd=tmp_path).expect(125)
    assert "ulimit -f" in recorded.stderr
    replay = mpirr("replay", cwd=tmp_path).expect(125)
    assert replay.stdout == recorded.stdout != "" and "it reached ulimit -f" in replay.stderr, replay


def test_a_program_that_is_larger_than_ulimit_f_runs(tmp_path):
    need_rr()
    program = tmp_path / "large"
    program.write_bytes(compile_plain("timer_signal.c").read_bytes() + os.urandom(8 * MIB))
    program.chmod(0o755)
    command = [*limited(6 * MIB), MPIRR, "record", "--engine", "rr", program, "wait"]
    recorded = run(command, env={"RR_TRUST_TEMP_FILES": "1"}, cwd=tmp_path).expect(0)
    assert mpirr("replay", cwd=tmp_path).expect(0).stdout == recorded.stdout != ""


def test_a_limit_that_is_too_low_for_rr_is_named(tmp_path):
    need_rr()
    result = run([*limited(MIB), MPIRR, "record", "echo", "ran"], cwd=tmp_path).expect(0)
    assert result.stdout == "ran\n" and "ulimit -f is 1" in result.stderr, result
