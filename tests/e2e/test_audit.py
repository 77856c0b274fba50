"""The audit of shared memory, `verify` and `doctor`."""

import json
import os
import shutil

import pytest

from harness import INTEL, MPICH, MPIRR, Job, mpirr, need_rr, record, start_recording

ENGINES = pytest.mark.parametrize("engine", ["rr", "calls"])


@ENGINES
def test_a_file_that_two_ranks_map_for_a_moment_is_named(engine, tmp_path):
    job = record(MPICH, 2, [MPICH.compile("shared_file.c"), "board"], tmp_path, engine=engine)
    causes = [f"shares {tmp_path}/board with rank {1 - rank}" for rank in (0, 1)]
    assert [rank["shared_memory"] for rank in job.json("info")["ranks"]] == [[cause] for cause in causes]
    job.replay(0).expect_refusal(causes[0])
    job.replay(0, "--under", "env").expect_refusal(causes[0])
    verdicts = sorted(job.mpirr("verify").expect(125).stdout.splitlines())
    assert all("FAILS" in line and cause in line for line, cause in zip(verdicts, causes, strict=True))

    for rank in (0, 1):  # As after a batch system's SIGKILL.
        (job.recording / f"rank-{rank}/end.json").unlink()
    assert causes[0] in job.replay(0, may_fall_back=True).expect(125).stderr


@ENGINES
def test_sharing_with_a_process_that_is_not_recorded_is_named_at_once(engine, tmp_path):
    command = [MPICH.compile("shared_file.c"), "board", "hold"]
    with start_recording(MPICH, 2, command, tmp_path, engine=engine, options=["--ranks", "1"]) as running:
        running.wait_for(f"rank 1 shares {tmp_path}/board with process")
        running.finish().expect(0)
    mpirr("replay", cwd=tmp_path).expect_refusal("board with process")


def test_sharing_among_many_ranks_is_said_once(tmp_path):
    command = [MPICH.compile("shared_file.c"), "board", "hold"]
    with start_recording(MPICH, 4, command, tmp_path, engine="calls") as running:
        running.wait_for("board with process")
        result = running.finish().expect(0)
    assert sum("shares" in line for line in result.messages()) == 1, result
    assert all(rank["shared_memory"] for rank in Job(MPICH, tmp_path).json("info")["ranks"])


def test_ranks_that_map_their_own_parts_of_a_file_replay(tmp_path):
    job = record(MPICH, 2, [MPICH.compile("shared_file.c"), "slices"], tmp_path)
    job.expect_replay(1, "--engine", "rr")


def test_the_librarys_own_sharing_is_named_and_the_journal_still_replays(tmp_path):
    job = record(MPICH, 2, ["env", "UCX_TLS=sysv,self", MPICH.compile("wildcards.c")], tmp_path)
    job.replay(1).expect_refusal("shares /SYSV", "--engine calls")
    job.expect_replay(1, "--engine", "calls")


def test_verify_spreads_under_mpirun_and_names_damage(tmp_path):
    job = record(MPICH, 3, [MPICH.compile("wildcards.c")], tmp_path)
    spread = MPICH.run(2, [MPIRR, "verify", "rec", "--engine", "calls"], cwd=tmp_path).expect(0)
    assert sorted(spread.stdout.splitlines()) == [f"rank {rank} matches: calls, exit 0" for rank in range(3)]

    os.truncate(job.recording / "rank-0/rr/events", 1000)
    with open(job.recording / "rank-2/journal", "r+b") as journal:
        journal.seek(-40, os.SEEK_END)
        journal.write(b"damage")
    verdicts = sorted(job.mpirr("verify").expect(125).stdout.splitlines())
    assert "FAILS" in verdicts[0] and "rank-0/rr/events" in verdicts[0]
    assert verdicts[1] == "rank 1 matches: rr, exit 0"
    assert "FAILS" in verdicts[2] and "rank-2/journal" in verdicts[2]


def test_doctor_tries_everything(tmp_path):
    need_rr()
    INTEL.tool("mpiexec")
    report = json.loads(mpirr("doctor", "--json", env=INTEL.env, cwd=tmp_path).expect(0).stdout)
    checks = {check["subject"]: check for check in reversed(report["checks"])}
    assert set(checks) == {"kernel", "ptrace", "counters", "rr", "disk", "fabric", "mpi"} and report["ok"]
    assert str(INTEL.prefix) in checks["mpi"]["text"] and "calls and rr" in checks["mpi"]["text"]
    assert "offers tcp" in checks["fabric"]["text"]
    assert all((check["health"] == "ok") == (check["remedy"] == "") for check in report["checks"])


def test_doctor_gives_a_remedy_for_each_fault(tmp_path):
    shutil.copy("/bin/false", tmp_path / "mpiexec")
    result = mpirr("doctor", env={"PATH": tmp_path}, cwd="/proc").expect(125)
    lines = result.stdout.splitlines()
    remedies = {line.split()[1]: lines[index + 1] for index, line in enumerate(lines) if line.startswith("fault")}
    assert "install it" in remedies["rr"] and "-o" in remedies["disk"] and "module" in remedies["mpi"], result
