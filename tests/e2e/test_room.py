"""A recording leaves its job room, and keeps what matters most in the room that it has."""

import json
import os
import re
import signal
from contextlib import contextmanager
from dataclasses import replace

import pytest

from harness import (ALL, DEBIAN, MPICH, MPIRR, Job, compile_plain, mpirr, need_program, need_rr, record, run,
                     start_recording, wait_until)
from harness.hosts import two_hosts
from harness.source_marks import line_of, marked_line

ENGINES = pytest.mark.parametrize("engine", ["rr", "calls"])
MIB = 1 << 20
OUTGROW = "outgrow.c"
STEPS = 120
ROOM_FOR_ORDER = ["--max-size", "2M"]
ROOM_FOR_NEITHER = ["--max-size", "160K"]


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
    last = replay.messages()[-1]
    assert ("incomplete" if engine == "rr" else "has no data from call") in last and cause in last, replay
    return last


def journal_bytes(job, rank):
    return sum((job.recording / f"rank-{rank}" / name).stat().st_size for name in ("journal", "data", "inputs"))


@pytest.mark.parametrize("mpi", ALL[:3])
def test_a_journal_gives_up_its_data_and_a_rerun_reaches_the_end(mpi, tmp_path):
    job = record(mpi, 2, [mpi.compile(OUTGROW), STEPS, "end"], tmp_path, engine="calls", options=ROOM_FOR_ORDER)
    [notice] = job.result.messages()[1:]
    assert "keeps no more data" in notice and "--max-size" in notice
    assert 0.8 * 2 * MIB < journal_bytes(job, 1) <= 2 * MIB
    assert job.json("why")["cause"] == "ok"

    stop = expect_first_part(job, 1, "calls", "--max-size")
    assert f"from call {job.json('info')['ranks'][1]['dataless_from']} on" in stop
    assert f"mpirr rerun {job.recording} --ranks 1 -o " in stop
    job.expect_rerun("--ranks", 1, "-o", "full")
    assert mpirr("replay", "full", "-r", 1, cwd=tmp_path).expect(0).stdout == job.output(1)


def record_hang(mpi, directory, engine, options):
    directory.mkdir(exist_ok=True)
    job = Job(mpi, directory)
    command = [mpi.compile(OUTGROW), STEPS, "hang"]
    with start_recording(mpi, 2, command, directory, engine=engine, options=options) as running:
        running.wait_for("done", 2)
        wait_until(lambda: job.json("why")["cycles"], "why to see the deadlock of the running job")
        running.process.send_signal(signal.SIGINT)
        job.result = running.finish()
        running.expect_no_survivors()
    return job


@pytest.fixture(scope="module")
def hung(tmp_path_factory):
    return record_hang(MPICH, tmp_path_factory.mktemp("hung"), "calls", ROOM_FOR_NEITHER)


@pytest.mark.parametrize("mpi", DEBIAN)
def test_why_says_the_same_of_a_hang_beyond_both_limits(mpi, hung, tmp_path):
    job = hung if mpi is MPICH else record_hang(mpi, tmp_path / "full", "order", ROOM_FOR_NEITHER)
    assert journal_bytes(job, 0) <= 160 << 10 if mpi is MPICH else not (job.recording / "rank-0/data").exists()
    assert sum("last calls are kept" in line for line in job.result.messages()) == 1, job.result
    why, whole = job.json("why"), record_hang(mpi, tmp_path / "whole", "order", []).json("why")
    assert (why["cause"], why["culprits"]) == ("deadlock", [0, 1])
    assert [line_of(left["location"]) for left in why["unreceived"]] == [marked_line(OUTGROW, "stray")]
    assert all(why[part] == whole[part] for part in ("summary", "states", "cycles", "unreceived", "mismatches")), why
    assert any("--max-size" in sentence for sentence in why["unknown"]) and why["command"].startswith("mpirr log")


def test_every_reader_states_the_gap(hung):
    calls = hung.json("log", "-r", 0)
    [(before, after)] = [pair for pair in zip(calls, calls[1:]) if pair[1]["number"] != pair[0]["number"] + 1]
    first, missing = before["number"] + 1, after["missing_before"]
    assert first + missing == after["number"] and calls[-1]["number"] == 128 * STEPS + 7
    assert not calls[-1]["finished"] and line_of(calls[-1]["location"]) == marked_line(OUTGROW, "wait")
    log = hung.mpirr("log", "-r", 0).expect(0)
    assert f"{missing} calls are missing" in log.stdout and f"from call {first} on" in log.stderr

    hung.mpirr("timeline", "-o", "timeline.json").expect(0)
    events = json.loads((hung.cwd / "timeline.json").read_text())["traceEvents"]
    assert [event["name"] for event in events if event.get("cat") == "gap" and event["pid"] == 1] == [
        f"{missing} calls are missing"]

    assert f"incomplete from call {first} on" in hung.mpirr("info").expect(0).stdout
    assert re.search("no data from call .* no rerun is possible", hung.replay(0).expect(125).messages()[-1])
    assert "no data from call" in hung.mpirr("verify", "-r", 0).expect(125).stdout
    assert any("ends at call" in line and "--max-size" in line for line in hung.rerun().expect(125).messages())

    hung.mpirr("pack", "-o", "hung.tar.zst").expect(0)
    packed = json.loads(mpirr("why", "hung.tar.zst", "--json", cwd=hung.cwd).expect(0).stdout)
    assert packed["summary"] == hung.json("why")["summary"]


@pytest.mark.parametrize("ending, cause", [("abort", "abort"), ("crash", "signal")])
def test_why_finds_a_failure_beyond_both_limits(ending, cause, tmp_path):
    command = [MPICH.compile(OUTGROW), STEPS // 2, ending]
    job = record(MPICH, 2, command, tmp_path, engine="calls", options=ROOM_FOR_NEITHER, status=None)
    why = job.json("why")
    assert any("--max-size" in sentence for sentence in why["unknown"])
    assert (why["cause"], why["culprits"]) == (cause, [1])
    assert line_of(why["failure"]["location"]) == marked_line(OUTGROW, ending)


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
    if engine == "calls":
        assert job.json("log", "-r", 0)[-1]["function"] == "MPI_Finalize" and job.json("why")["unknown"] == []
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
        expect_first_part(job, 1, engine, "ulimit -f")
        return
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


def test_a_page_that_is_refused_after_it_was_reserved_ends_only_the_journal(tmp_path):
    with small_disk(tmp_path / "rec", "64M") as host:
        mpi = replace(MPICH, start=(*host.enter, MPICH.tool("mpiexec")))
        job = record(mpi, 1, [MPICH.compile("refused_page.c"), "rec/rank-0/data"], tmp_path, engine="calls")
    assert job.output(0).endswith("done\n") and "refused a page" in job.result.stderr, job.result
    replay = job.replay(0).expect(125)
    assert replay.stdout.count("\n") >= 5 and job.output(0).startswith(replay.stdout)
    assert "refused a page" in replay.stderr
