"""What `record` passes through, what it refuses, and how the other commands find its result."""

import json
import os
import signal
import stat

import pytest

from harness import INTEL, MPICH, MPIRR, OPEN_MPI, Running, compile_plain, mpirr, need_rr, record, run, wait_until
from harness.hosts import two_hosts

ENGINES = pytest.mark.parametrize("engine", ["rr", "calls"])


def recorder(engine):
    if engine == "rr":
        need_rr()
    return [MPIRR, "record", "--engine", engine]


def snapshot(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@ENGINES
def test_arguments_input_output_and_status_pass_through(engine, tmp_path):
    script = 'printf "[%s]" "$@"; read -r line; echo "$line"; echo trouble >&2; exit 42'
    command = ["sh", "-c", script, "sh", "a b", "", "--help", "-o"]
    result = run([*recorder(engine), *command], stdin="typed\n", cwd=tmp_path)
    assert result.expect(42).stdout == "[a b][][--help][-o]typed\n"
    assert result.stderr.endswith("\ntrouble\n")


@ENGINES
def test_the_users_preload_and_binding_pass_through(engine, tmp_path):
    library = compile_plain("new_syscalls.c", "-shared", "-fPIC")
    cpu = max(os.sched_getaffinity(0))
    command = ["taskset", "-c", cpu, *recorder(engine), "cat", "/proc/self/status", "/proc/self/maps"]
    output = run(command, env={"LD_PRELOAD": library}, cwd=tmp_path).expect(0).stdout
    assert f"Cpus_allowed_list:\t{cpu}\n" in output and str(library) in output
    assert "rr_shim" not in output and ("librrpreload" in output) == (engine == "rr")


@ENGINES
def test_signals_reach_the_rank_and_its_death_is_mirrored(engine, tmp_path):
    script = "trap 'echo caught' USR1; echo ready; while :; do read -r -t 0.05 line; done"
    with Running([*recorder(engine), "bash", "-c", script], cwd=tmp_path) as running:
        running.wait_for("ready")
        running.process.send_signal(signal.SIGUSR1)
        running.wait_for("caught")
        running.process.terminate()
        running.finish()
        assert running.process.returncode == -signal.SIGTERM
        running.expect_no_survivors()


def test_a_limit_on_descriptors_that_is_too_low_for_rr_is_named(tmp_path):
    need_rr()
    result = run(["sh", "-c", 'ulimit -n 256 && exec "$0" record echo ran', MPIRR], cwd=tmp_path).expect(0)
    assert result.stdout == "ran\n" and "ulimit -n is 256, and rr needs 1024" in result.stderr


def test_a_directory_of_the_users_is_not_taken_for_a_recording(tmp_path):
    (tmp_path / "rank-data").mkdir()
    (tmp_path / "job").write_text("#!/bin/sh\n")
    run([*recorder("calls"), "-o", ".", "true"], cwd=tmp_path).expect_refusal("job exists, and a recording needs that")
    (tmp_path / "job").unlink()
    run([*recorder("calls"), "-o", ".", "true"], cwd=tmp_path).expect(0)


def test_a_process_left_running_is_killed_and_named(tmp_path):
    result = run([*recorder("calls"), "sh", "-c", "sleep 1000 &"], cwd=tmp_path).expect(0)
    assert "left running" in result.stderr


def test_what_every_rank_finds_is_said_once(tmp_path):
    script = "sleep 1000 & kill -SEGV $$"
    result = run([*OPEN_MPI.launcher(4), *recorder("calls"), "-o", "rec", "sh", "-c", script], env=OPEN_MPI.env,
                 cwd=tmp_path)
    assert [sum(text in line for line in result.messages()) for text in ("left running", "died of SIGSEGV")] == [1, 1]
    assert len(result.messages()) == 3 and all(len(line) < 120 for line in result.messages()), result


def test_an_orphan_of_the_rank_is_reaped(tmp_path):
    script = 'pid=$(sh -c "true & echo \\$!"); while kill -0 "$pid" 2>/dev/null; do :; done; echo gone'
    assert run([*recorder("calls"), "sh", "-c", script], cwd=tmp_path).expect(0).stdout == "gone\n"


def test_a_rank_that_is_left_out_and_never_uses_mpi_does_not_end_the_job(tmp_path):
    late = 'if [ $PMI_RANK = 0 ]; then until [ -e done ]; do :; done; echo finished; else touch done; fi'
    job = record(MPICH, 2, ["sh", "-c", late], tmp_path, engine="calls", options=["--ranks", "0"])
    assert job.output(0) == "finished\n"


def test_a_rank_on_another_host_is_known_to_be_running(tmp_path):
    with two_hosts() as (host, _), Running([*recorder("calls"), "-o", "rec/", "cat"], cwd=tmp_path) as running:
        running.send("started\n")
        running.wait_for("started")
        (tmp_path / "boot").write_text("another\n")
        host.run("mount", "--bind", tmp_path / "boot", "/proc/sys/kernel/random/boot_id")
        wait_until(lambda: " running " in host.run(MPIRR, "info", tmp_path / "rec").stdout, "the pulse")
    assert stat.S_IMODE((tmp_path / "rec").stat().st_mode) == 0o700


def test_each_job_gets_a_private_directory_and_the_newest_is_the_default(tmp_path):
    for word in ("first", "second"):
        MPICH.run(2, [*recorder("calls"), "echo", word], cwd=tmp_path).expect(0)
    directories = list(tmp_path.iterdir())
    assert len(directories) == 2 and all(stat.S_IMODE(path.stat().st_mode) == 0o700 for path in directories)
    info = json.loads(mpirr("info", "--json", cwd=tmp_path).expect(0).stdout)
    assert info["command"] == ["echo", "second"] and [rank["rank"] for rank in info["ranks"]] == [0, 1]


@ENGINES
def test_only_the_chosen_ranks_are_recorded(engine, tmp_path):
    job = record(MPICH, 3, [MPICH.compile("wildcards.c")], tmp_path, engine=engine, options=["--ranks", "1"])
    assert [rank["rank"] for rank in job.json("info")["ranks"]] == [1]
    assert "rank 2 of 3" in job.output(2)
    job.expect_replay(1, "--engine", engine)
    job.replay(2).expect_refusal("no rank 2", "rank 1")


def test_info_and_the_pmi_log_describe_the_job(tmp_path):
    job = record(MPICH, 2, [MPICH.compile("hello.cc")], tmp_path)
    rank = job.json("info")["ranks"][1]
    assert (rank["host"], rank["status"], rank["replays"]) == (os.uname().nodename, 0, ["rr", "calls", "startup"])
    assert rank["bytes"] > 0 and "exit 0" in job.mpirr("info").expect(0).stdout
    exchange = job.mpirr("log", "-r", 1, "--pmi").expect(0).stdout
    assert all(text in exchange for text in ("cmd=barrier_in", "cmd=barrier_out", "(vector,(0,2,1))", "cmd=finalize"))


@pytest.mark.parametrize("arguments, words", [
    (["./missing"], ["./missing", "no such file"]),
    (["missing-from-path"], ["not in PATH"]),
    (["/"], ["directory"]),
    ([], ["no program"]),
    (["-o", "/proc/rec", "true"], ["/proc/rec", "-o"]),
    (["-o", "/dev/null", "true"], ["/dev/null", "-o"]),
    (["--engine", "tape", "true"], ["tape", "rr, calls or order"]),
    (["--ranks", "1", "true"], ["--ranks", "0 to 0"]),
    (["--timeout", "soon", "true"], ["soon"]),
    (["--max-size", "big", "true"], ["big"]),
    (["--frobnicate", "true"], ["--frobnicate"]),
])
def test_bad_input_gets_one_line_and_creates_nothing(arguments, words, tmp_path):
    mpirr("record", *arguments, cwd=tmp_path).expect_refusal(*words)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mpi", [MPICH, INTEL])
def test_refusals_under_mpirun_end_the_job_with_125(mpi, tmp_path):
    job = record(mpi, 2, ["echo", "mine"], tmp_path, engine="calls")
    before = snapshot(job.recording)
    for arguments, cause in ((["-o", "rec", "true"], "another job"), (["-o", "rec", "./missing"], "no such file"),
                             (["-o", "/proc/rec", "true"], "cannot record into")):
        result = mpi.run(2, [MPIRR, "record", *arguments], cwd=tmp_path).expect(125)
        assert len(set(result.messages())) == 1 and cause in result.stderr, result
    job.replay(7).expect_refusal("no rank 7", "ranks 0-1")
    assert snapshot(job.recording) == before


def test_one_ranks_refusal_does_not_leave_the_others_waiting(tmp_path):
    good = [*recorder("calls"), MPICH.compile("hello.cc")]
    result = MPICH.run(1, [*good, ":", "-n", "1", *recorder("calls"), "./missing"], cwd=tmp_path).expect(125)
    assert "./missing" in result.stderr
