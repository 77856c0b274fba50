"""record --engine order, and what each command says of a rank without data."""

import json
import os
import re
import shlex
import shutil

import pytest

from harness import DEBIAN, INTEL, MPICH, MPIRR, SOURCE, Job, mpirr, record, run, start_recording
from harness.gdb import debug, line_of

RERUN = "mpirun -np 2 mpirr rerun rec --ranks 1 -o rec-full"


def record_mixed(engines, command, cwd):
    """Each rank has an engine of its own, as in the recording that a rerun makes."""
    words = MPICH.launcher(1)[:-2]
    for engine in engines:
        words += ["-n", "1", MPIRR, "record", "-o", "rec", "--engine", engine, *command, ":"]
    return Job(MPICH, cwd, run(words[:-1], env=MPICH.env, cwd=cwd))


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    """Rank 1 of 2 has crashed. Tests that change the recording take a copy."""
    return record(MPICH, 2, [MPICH.compile("endings.c"), "segv"], tmp_path_factory.mktemp("order"), engine="order",
                  status=None)


@pytest.fixture
def copied(crashed, tmp_path):
    shutil.copytree(crashed.recording, tmp_path / "rec")
    return Job(MPICH, tmp_path)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Rank 1 has its data, and has crashed on what rank 0 sent it."""
    return record_mixed(["order", "calls"], [MPICH.compile(SOURCE / "examples/bad_index.c")],
                        tmp_path_factory.mktemp("mixed"))


def suggestion(*arguments, cwd):
    """The command with which mpirr's refusal ends."""
    result = mpirr(*arguments, cwd=cwd)
    result.expect_refusal("has no data")
    return result.stderr.rstrip("\n").rpartition(" after: ")[2]


@pytest.mark.parametrize("mpi", DEBIAN)
def test_the_calls_are_kept_and_the_data_is_not(mpi, tmp_path):
    jobs = {}
    for engine in ("calls", "order"):
        (tmp_path / engine).mkdir()
        jobs[engine] = record(mpi, 2, [mpi.compile("flood.c"), 8], tmp_path / engine, engine=engine)
    full, bare = (job.json("info")["ranks"][1] for job in jobs.values())
    assert full["bytes"] > 8 << 20 > 32 * bare["bytes"]
    assert (full["dataless_from"], bare["dataless_from"], bare["engine"]) == (None, 1, "order")
    calls = [[call["call"] for call in job.json("log", "-r", 1)] for job in jobs.values()]
    assert calls[0] == calls[1] and len(calls[0]) > 64
    assert jobs["order"].result.messages() == [
        "recording 2 ranks with the order engine into rec; afterwards: mpirun -np 2 mpirr rerun rec"]


def test_the_keeper_and_why_name_the_rerun(crashed):
    assert f"rank 1 died of SIGSEGV; next: {RERUN}" in crashed.result.messages()
    text = mpirr("why", cwd=crashed.cwd).expect(0).stdout
    assert text.startswith("Rank 1 crashed with SIGSEGV at endings.c:")
    assert text.endswith(f"\n  {RERUN}\n  mpirr debug rec-full -r 1 --at end\n")
    report = json.loads(mpirr("why", "--json", cwd=crashed.cwd).expect(0).stdout)
    assert (report["command"], report["then"]) == (RERUN, "mpirr debug rec-full -r 1 --at end")


def test_info_and_timeline_need_no_data(crashed, tmp_path):
    text = mpirr("info", cwd=crashed.cwd).expect(0).stdout
    assert re.search(r"^ +1 .* SIGSEGV .* rerun, startup$", text, re.MULTILINE)
    assert text.endswith("\n  mpirun -np 2 mpirr rerun rec\n")
    info = crashed.json("info")
    assert info["rerun"] == f"mpirun -np 2 mpirr rerun {crashed.recording}"
    assert info["ranks"][1]["replays"] == ["startup"]
    crashed.mpirr("timeline", "-o", tmp_path / "timeline.json").expect(0)
    assert (tmp_path / "timeline.json").read_text().count('"MPI_Allreduce"') == 2


@pytest.mark.parametrize("words", [
    "replay", "replay rec -r 1 --engine calls", "replay --under valgrind", "replay --exe /bin/true",
    "replay --keep-files kept", "debug", "debug --at end", "debug --at call:99", "debug --exe /bin/true",
    "debug --listen 0", "debug rec -- --interpreter=mi", "replay rec/", "debug rec/rank-1", "replay rec/rank-1/"])
def test_every_way_into_a_replay_names_the_rerun(crashed, words):
    assert suggestion(*words.split(), cwd=crashed.cwd) == RERUN
    assert not (crashed.cwd / "kept").exists()


def test_the_rerun_is_worded_for_where_the_user_stands(copied):
    def operands(*words, cwd=copied.cwd):
        return suggestion("replay", *words, cwd=cwd).removeprefix("mpirun -np 2 mpirr rerun ")

    assert operands("-r", 0, "--engine", "rr") == "rec --ranks 0 -o rec-full --engine rr"
    assert operands(cwd=copied.recording) == ". --ranks 1 -o ../rec-full"
    assert operands(cwd=copied.recording / "rank-0") == ".. --ranks 0 -o ../../rec-full"
    (copied.cwd / "rec-full").symlink_to("nowhere")
    (copied.cwd / "rec-full2").mkdir()
    assert operands("rec") == "rec --ranks 1 -o rec-full3"
    copied.recording.rename(copied.cwd / "-Ann's run")
    assert operands() == r"'./-Ann'\''s run' --ranks 1 -o './-Ann'\''s run-full'"


def test_a_pack_names_itself_and_needs_all_ranks(copied):
    whole = copied.mpirr("pack", "-o", "bug.tar.zst").expect(0)
    assert "warning" not in whole.stderr
    assert suggestion("debug", "bug.tar.zst", cwd=copied.cwd) == (
        "mpirun -np 2 mpirr rerun bug.tar.zst --ranks 1 -o bug-full")
    assert "a rerun needs all 2 ranks" in copied.mpirr("pack", "-r", 1, "-o", "part.tar.zst").expect(0).stderr
    mpirr("debug", "part.tar.zst", cwd=copied.cwd).expect_refusal("part.tar.zst holds only rank 1")


@pytest.mark.parametrize("variables, launcher", [
    ({}, ""),
    ({"SLURM_STEP_NUM_TASKS": 1, "SLURM_PROCID": 0}, "srun -n 1 "),
    ({"SLURM_STEP_NUM_TASKS": 1, "SLURM_PROCID": 0, "PMIX_RANK": 0}, "srun -n 1 --mpi=pmix "),
    ({"FLUX_TASK_RANK": 0, "FLUX_JOB_SIZE": 1}, "flux run -n 1 "),
])
def test_the_rerun_has_the_launcher_of_the_job(variables, launcher, tmp_path):
    result = mpirr("record", "--engine", "order", "-o", "rec", "true", env=variables, cwd=tmp_path).expect(0)
    assert result.messages()[0].endswith(f"afterwards: {launcher}mpirr rerun rec")


def expect_no_rerun(job, *texts, rank=1):
    for subcommand in ("replay", "debug"):
        job.mpirr(subcommand, "-r", rank).expect_refusal("no rerun is possible", *texts)
    report, info = (json.loads(job.mpirr(name, "--json").stdout) for name in ("why", "info"))
    assert "rerun" not in report["command"].split() and report["then"] is None and info["rerun"] is None
    return report


def test_no_rerun_is_suggested_for_some_ranks_only(tmp_path):
    job = record(MPICH, 2, [MPICH.compile("endings.c"), "segv"], tmp_path, engine="order", options=["--ranks", 1],
                 status=None)
    assert "mpirr rerun" not in job.result.stderr and "died of SIGSEGV; next: mpirr why rec" in job.result.stderr
    report = expect_no_rerun(job, "needs all 2 ranks", "without --ranks")
    assert report["command"].startswith("mpirr log") and "without --ranks" in report["unknown"][-1]
    assert "no rerun is possible" in job.mpirr("verify").expect(125).stderr


def test_no_rerun_is_suggested_with_a_damaged_peer(copied):
    (copied.recording / "rank-0/journal").unlink()
    expect_no_rerun(copied, "rank-0/journal is missing")


def test_no_rerun_is_suggested_with_an_incomplete_journal(tmp_path):
    program = MPICH.compile(SOURCE / "benchmarks/workloads/workloads.c")
    job = record(MPICH, 1, [program, "echo", 200000], tmp_path, engine="order", options=["--max-size", "1M"])
    expect_no_rerun(job, "the journal of rank 0 ends at call", rank=0)


def test_no_rerun_is_suggested_while_the_job_runs(tmp_path):
    with start_recording(MPICH, 2, [MPICH.compile("endings.c"), "hang"], tmp_path, engine="order") as running:
        running.wait_for("waits as pid", 2)
        expect_no_rerun(Job(MPICH, tmp_path), "let the job end first")


def test_verify_passes_nothing_that_it_has_not_replayed(copied):
    result = mpirr("verify", cwd=copied.cwd).expect(125)
    assert sorted(line.split(":")[0] for line in result.stdout.splitlines()) == ["rank 0 skipped", "rank 1 skipped"]
    assert result.stderr.endswith("this checks the whole job: mpirun -np 2 mpirr rerun rec\n")
    assert json.loads(copied.mpirr("verify", "--json").stdout)["verdict"] == "skipped"
    journal = copied.recording / "rank-0/journal"
    os.truncate(journal, journal.stat().st_size - 1)
    assert "rank 0 FAILS" in copied.mpirr("verify").expect(125).stdout


def test_verify_judges_a_mixed_recording_by_the_ranks_with_data(mixed):
    report = mixed.json("verify", "--strict")
    assert [report["verdict"], *(rank["verdict"] for rank in report["ranks"])] == ["matches", "skipped", "matches"]
    assert len(MPICH.run(2, [MPIRR, "verify", mixed.recording]).expect(0).stdout.splitlines()) == 2
    assert mixed.json("why")["command"] == f"mpirr debug {mixed.recording} -r 1 --at end"


def test_a_mixed_recording_is_read_and_packed_like_any_other(mixed, tmp_path):
    mixed.mpirr("pack", "-o", tmp_path / "bug.tar.zst").expect(0)
    run(["tar", "xf", "bug.tar.zst"], cwd=tmp_path).expect(0)
    for name in ("bug.tar.zst", "bug"):
        info = json.loads(mpirr("info", name, "--json", cwd=tmp_path).expect(0).stdout)
        assert [(rank["engine"], rank["dataless_from"]) for rank in info["ranks"]] == [("order", 1), ("calls", None)]
        assert info["rerun"] == f"mpirun -np 2 mpirr rerun {name}"
    assert mpirr("log", "bug", "-r", 0, cwd=tmp_path).expect(0).stdout.count("MPI_Send") == 40
    mpirr("timeline", "bug", "-o", "timeline.json", cwd=tmp_path).expect(0)
    assert all(f'"{call}"' in (tmp_path / "timeline.json").read_text() for call in ("MPI_Send", "MPI_Recv"))
    assert "rank 1 matches" in mpirr("verify", "bug.tar.zst", cwd=tmp_path).expect(0).stdout


def test_the_default_rank_is_one_with_data(tmp_path):
    job = record_mixed(["order", "calls"], [MPICH.compile("wildcards.c")], tmp_path)
    replay = job.mpirr("replay").expect(0)
    assert replay.stdout.startswith("rank 1 of 2") and replay.messages() == []
    assert all(line in job.result.stdout for line in replay.stdout.splitlines())
    assert job.json("why")["command"].endswith(" -r 1")


def test_the_default_rank_says_when_it_is_not_the_one_that_failed(tmp_path):
    job = record_mixed(["calls", "order"], [MPICH.compile("endings.c"), "segv"], tmp_path)
    assert job.mpirr("replay").messages()[0] == "taking rank 0, since rank 1, which failed first, has no data"


def test_gdb_says_how_to_follow_a_message_into_a_rank_without_data(mixed):
    with debug(mixed, 1, "--at", "call:19") as gdb:
        rerun = f"mpirun -np 2 mpirr rerun {mixed.recording} --ranks 0-1 -o {mixed.recording}-full"
        answer = gdb("mpirr sender")
        assert "from call 18 of rank 0, but rank 0 has no data" in answer and rerun in answer
        assert rerun in gdb("mpirr rank 0")
        assert gdb("mpirr where").startswith("rank 1, in call 19")
        gdb.quit()


def type_in(command, mpi, cwd):
    """As a user would, whose PATH has mpirr and this MPI's mpirun."""
    tools = cwd / "bin"
    if not tools.exists():
        tools.mkdir()
        (tools / "mpirr").symlink_to(MPIRR)
        (tools / "mpirun").write_text(f'#!/bin/sh\nexec {shlex.join(mpi.launcher(1)[:-2])} "$@"\n')
        (tools / "mpirun").chmod(0o755)
    return run(["sh", "-c", command], env={**mpi.env, "PATH": f"{tools}:{os.environ['PATH']}"}, cwd=cwd)


@pytest.mark.parametrize("mpi", DEBIAN)
def test_the_printed_rerun_gives_a_rank_that_replays(mpi, tmp_path):
    job = record(mpi, 3, [mpi.compile("wildcards.c")], tmp_path, engine="order")
    name = "-Ann's $(run)"
    job.recording.rename(tmp_path / name)
    type_in(suggestion("replay", f"./{name}", "-r", 2, cwd=tmp_path), mpi, tmp_path).expect(0)
    full = f"./{name}-full"
    assert mpirr("replay", full, cwd=tmp_path).expect(0).stdout == job.output(2)
    report = json.loads(mpirr("verify", full, "--strict", "--json", cwd=tmp_path).expect(0).stdout)
    assert [rank["verdict"] for rank in report["ranks"]] == ["skipped", "skipped", "matches"]


def test_the_printed_commands_lead_from_a_pack_to_the_crash_and_its_sender(tmp_path):
    source = SOURCE / "examples/bad_index.c"
    job = record(MPICH, 2, [MPICH.compile(source)], tmp_path, engine="order", status=None)
    job.mpirr("pack", "-o", "bug.tar.zst").expect(0)
    shutil.rmtree(job.recording)
    why = json.loads(mpirr("why", "bug.tar.zst", "--json", cwd=tmp_path).expect(0).stdout)
    assert type_in(why["command"], MPICH, tmp_path).status != 125
    crash = type_in(why["then"] + " -- -batch -ex bt", MPICH, tmp_path).expect(0)
    assert f"bad_index.c:{line_of(source, '*state.pointer +=')}" in crash.stdout

    def follow(name):
        result = mpirr("debug", name, "-r", 1, "--at", "call:5", "--", "-batch", "-ex", "mpirr sender", "-ex",
                       "mpirr where", cwd=tmp_path)
        return result.stdout + result.stderr

    assert type_in(re.search(r" after: (.*)", follow("bug-full"))[1], MPICH, tmp_path).status != 125
    assert "rank 0, in call 4: MPI_Send" in follow("bug-full2")


def test_order_is_no_engine_to_replay_or_pack_with(mixed):
    for subcommand in ("replay", "debug", "verify"):
        mixed.mpirr(subcommand, "--engine", "order").expect_refusal("leave out --engine", "mpirr rerun")
    mixed.mpirr("pack", "--engine", "order", "-o", "bug.tar.zst").expect_refusal("cannot take the data out")


def test_startup_needs_no_data(tmp_path):
    job = record(INTEL, 1, [INTEL.compile("wildcards.c")], tmp_path, engine="order")
    replay = job.replay(0, "--startup").expect(0)
    assert "served cmd=" in replay.stderr and replay.messages()[-1].startswith("stopped after MPI_Init: rank 0 has no")
