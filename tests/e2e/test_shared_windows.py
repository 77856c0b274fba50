"""MPI_Win_allocate_shared: what ranks read of each other's stores replays, and a table is stored once."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from harness import ALL, DEBIAN, MPICH, MPICH5_UCX, MPIRR, OPEN_MPI, Job, mpirr, need_program, need_rr, record
from harness.gdb import line_of

SOURCE = "calls/shared_window.c"
CASES = ["ways", "locked", "neighbours", "undone", "filled", "segments", "acknowledged", "put"]
SMALL, LARGE, HUGE = 100, 300_000, 4 << 20  # ints
SLOW_NOTICE = "reads a whole shared window"


def record_table(mpi, directory, length, *cases, ranks=3, engine="calls", **options):
    return record(mpi, ranks, [mpi.compile(SOURCE), length, *cases], directory, engine=engine, **options)


def expect_matches(job, ranks):
    assert all(job.output(rank) for rank in ranks)
    assert job.verify("--strict") == [f"rank {rank} matches: calls, exit 0" for rank in ranks]


def slow_notices(job):
    """Without that of a kernel which cannot track writes, as this one may be."""
    return [line for line in job.result.messages() if SLOW_NOTICE in line and "Linux 6.7" not in line]


def bytes_on_disk(directory):
    return sum({status.st_ino: status.st_size for status in map(os.stat, directory.rglob("*"))}.values())


@pytest.mark.parametrize("mpi, length", [(mpi, SMALL) for mpi in ALL if mpi != MPICH5_UCX] +
                         [(mpi, LARGE) for mpi in ALL[:2]])
def test_every_way_to_write_and_to_synchronise_replays(mpi, length, tmp_path):
    job = record_table(mpi, tmp_path, length, *CASES, ranks=3 if length == LARGE else 2)
    assert all("one-sided calls write to it" in line for line in slow_notices(job))
    expect_matches(job, range(3 if length == LARGE else 2))


@pytest.mark.parametrize("options, env, why", [
    ([], {"UNTRACKED_RANK": 0}, "Linux 6.7"), (["--ranks", 1], {}, "not all ranks that share it are recorded")])
def test_writes_that_a_peer_cannot_report_are_found_by_comparing(options, env, why, tmp_path):
    job = record_table(OPEN_MPI, tmp_path, LARGE, *CASES, ranks=2, options=options, env=env)
    assert any(SLOW_NOTICE in line and why in line for line in job.result.messages())
    expect_matches(job, [1] if options else [0, 1])


def test_a_peer_whose_data_has_ended_is_still_followed(tmp_path):
    def rank(*options):
        return [MPIRR, "record", "-o", "rec", "--engine", "calls", *options, OPEN_MPI.compile(SOURCE), LARGE, "filled",
                "filled", "ways"]

    job = Job(OPEN_MPI, tmp_path)
    result = OPEN_MPI.run(1, [*rank("--max-size", "2M"), ":", "-n", 1, *rank()], cwd=tmp_path).expect(0)
    assert "no more data" in result.stderr and "ways" in (job.recording / "rank-1/stdout").read_text()
    assert job.verify("--strict", "-r", 1) == ["rank 1 matches: calls, exit 0"]


def test_a_peer_whose_journal_ended_before_the_allocation_is_noted_and_leaves_no_ledger(tmp_path):
    job = record_table(OPEN_MPI, tmp_path, HUGE // 4, "abandoned", ranks=2, options=["--max-size", "3M"])
    assert "abandoned" in job.output(1) and SLOW_NOTICE in job.result.stderr
    assert not [path for path in Path("/dev/shm").glob("mpirr-*") if path.name.endswith(f"-{HUGE:x}")]


@pytest.mark.parametrize("length", [5000, LARGE])
@pytest.mark.parametrize("mpi", DEBIAN)
def test_a_reader_may_protect_its_pages(mpi, length, tmp_path):
    expect_matches(record_table(mpi, tmp_path, length, "protected", ranks=2), [0, 1])


def test_a_stored_part_leaves_a_threads_own_block_alone(tmp_path):
    job = record_table(OPEN_MPI, tmp_path, HUGE // 4, "counted", ranks=2)
    if SLOW_NOTICE in job.result.stderr:
        pytest.skip("the kernel does not track writes")
    expect_matches(job, [0, 1])


def test_a_table_that_is_filled_in_pieces_is_stored_once(tmp_path):
    job = record_table(OPEN_MPI, tmp_path, HUGE, "pieces", ranks=4)
    if SLOW_NOTICE not in job.result.stderr:
        assert bytes_on_disk(job.recording) < 1.5 * 4 * HUGE
    expect_matches(job, range(4))


@pytest.mark.parametrize("mpi", DEBIAN)
def test_fortran_reads_a_peers_table(mpi, tmp_path):
    need_program("gfortran")
    job = record(mpi, 2, [mpi.compile("calls/shared_window.f90")], tmp_path, engine=None)
    assert job.output(0) == job.output(1)
    job.expect_replay(1)


@pytest.mark.parametrize("length", [SMALL, LARGE])
@pytest.mark.parametrize("mpi", DEBIAN)
def test_the_librarys_memory_has_its_addresses_and_first_bytes(mpi, length, tmp_path):
    job = record_table(mpi, tmp_path, length, "addresses", "addresses", ranks=2)
    assert job.output(1).count("0x") == 18
    expect_matches(job, [0, 1])


def test_a_build_may_allocate_more_or_less_often(tmp_path):
    job = record_table(OPEN_MPI, tmp_path, SMALL, "addresses", "ways", ranks=2)
    for rounds in (1, 5):
        replay = job.replay(1, "--exe", OPEN_MPI.compile(SOURCE, f"-DALLOCATIONS={rounds}")).expect(0)
        assert replay.stdout.count("0x") == 3 * rounds
        assert replay.stdout.splitlines()[-1] == job.output(1).splitlines()[-1]


def test_a_table_is_stored_once_travels_in_a_pack_and_is_checked(tmp_path):
    job = record_table(OPEN_MPI, tmp_path, HUGE, "once")
    assert not slow_notices(job)
    assert 4 * HUGE <= bytes_on_disk(job.recording) < 1.1 * 4 * HUGE
    expect_matches(job, range(3))
    job.mpirr("pack", "-r", 2, "-o", "table.tar.zst").expect(0)

    part = max((job.recording / "rank-2/files").iterdir(), key=lambda path: path.stat().st_size)
    part.unlink()
    part.write_bytes(bytes(4 << 20))
    assert "a part of a shared window" in job.replay(2).expect(125).stderr
    assert mpirr("replay", "table.tar.zst", cwd=tmp_path).expect(0).stdout == job.output(2)


def test_a_table_beyond_max_size_ends_the_data_and_not_the_job(tmp_path):
    job = record_table(OPEN_MPI, tmp_path, HUGE, "once", ranks=2, options=["--max-size", "6M"])
    assert "once" in job.output(1) and bytes_on_disk(job.recording / "rank-1") < 6 << 20
    assert "no data from call" in job.replay(1).expect(125).stderr


def test_spinning_on_a_flag_fails_with_its_reason(tmp_path):
    job = record_table(MPICH, tmp_path, SMALL, "spinning", ranks=2)
    [rank] = json.loads(job.mpirr("verify", "--json", "-r", 0).expect(125).stdout)["ranks"]
    assert rank["reason"] == "shared-window" and "makes no call" in rank["text"]


def test_with_no_engine_a_fault_among_sharing_ranks_shows_and_can_be_debugged(tmp_path):
    need_rr()
    need_program("gdb")
    job = record_table(MPICH, tmp_path, SMALL, "divided", engine=None, status=None)
    assert sum("using the call journal, since shared_window calls" in line for line in job.result.messages()) == 1
    command = shlex.split(job.json("why")["command"])
    assert command[1] == "debug" and command[3:] == ["-r", "2", "--at", "end"]
    session = mpirr(*command[1:], "--", "-batch", "-ex", "bt", "-ex", "print table[1]", cwd=tmp_path).expect(0).stdout
    assert f"shared_window.c:{line_of(SOURCE, '// divides')}" in session
    assert f"$1 = {re.search(r'salt (.*)', job.output(2))[1]}" in session


def test_the_call_is_seen_behind_a_command_and_in_a_script(tmp_path):
    need_rr()
    (tmp_path / "table.py").write_text("if False:\n    MPI.Win.Allocate_shared(8)\n")
    for name, command in (("shared_window", ["env", MPICH.compile(SOURCE), SMALL]),
                          ("table.py", [sys.executable, tmp_path / "table.py"])):
        (tmp_path / f"in-{name}").mkdir()
        job = record(MPICH, 2, command, tmp_path / f"in-{name}", engine=None)
        assert f"using the call journal, since {name} calls" in job.result.stderr


def test_where_rr_has_hidden_the_sharing_every_report_says_so(tmp_path):
    need_rr()
    job = record(MPICH, 2, ["sh", "-c", f"exec {MPICH.compile(SOURCE)} {SMALL} once"], tmp_path, engine=None)
    note = "gave each rank a window of its own"
    assert job.result.stderr.count(note) == 1
    for command in ("info", "why", "verify"):
        assert note in " ".join(job.mpirr(command).expect(0).stdout.split())
    job.expect_replay(1, "--engine", "calls")
