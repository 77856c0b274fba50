"""A verdict means what it says: what matches, what only differs, what fails, and the advice that comes with it."""

import json
import re
import shlex

import pytest

from harness import MPICH, MPIRR, OPEN_MPI, PROGRAMS, Job, mpirr, need_program, need_rr, record, run, unavailable

SOURCE = "journal/verdicts.c"


def line_of(comment):
    lines = (PROGRAMS / SOURCE).read_text().splitlines()
    return f"verdicts.c:{next(n for n, line in enumerate(lines, 1) if line.endswith('// ' + comment))}"


def record_way(directory, *arguments, mpi=MPICH, ranks=1, engine="calls", redirect="", **options):
    command = ["bash", "-c", f'exec "$@" 77</dev/null {redirect}', "sh", mpi.compile(SOURCE, "-pthread"), *arguments]
    job = record(mpi, ranks, command, directory, engine=engine, **options)
    assert job.output(0).count("pid ") >= 1
    return job


def verdict_of(job, *arguments, status=0):
    result = json.loads(job.mpirr("verify", "--json", "-r", 0, *arguments).expect(status).stdout)
    rank, = result["ranks"]
    assert result["verdict"] == rank["verdict"]
    return rank


@pytest.mark.parametrize("mpi, engine", [(MPICH, "calls"), (OPEN_MPI, "calls"), (MPICH, "rr")])
def test_the_same_bytes_match_however_they_are_cut_and_ordered(mpi, engine, tmp_path):
    job = record_way(tmp_path, "same", mpi=mpi, ranks=2, engine=engine)
    for way in {engine, "calls"}:
        assert job.verify("--strict", "--engine", way) == [f"rank {rank} matches: {way}, exit 0" for rank in (0, 1)]


@pytest.mark.parametrize("way, count, call, text", [
    ("send", 3, 3, "the data that the rank sends"),
    ("several", 5, 3, "the data that the rank sends"),
    ("error", 1, 5, r'standard error .* line 2: expected "at \d+", found "at \d+"'),
    ("more-error", 1, 5, 'line 2: expected its end, found "one more line"'),
    ("less-error", 1, 5, 'expected "one more line", found its end'),
    ("file", 1, 5, r"/result\.0 differs from the recording within bytes \d+ to \d+"),
    ("longer", 1, 5, r"/result\.0 goes on after the recorded \d+ bytes"),
    ("shorter", 1, 5, r"/result\.0 ends after \d+ bytes"),
    ("unclosed", 1, 7, r"writes less to /.*/result\.0"),
    ("pwrite", 1, 5, r"/blocks\.0 differs from the recording within bytes 16 to 24"),
    ("writev", 1, 5, rf"/blocks\.0 differs from the recording within bytes {(2 << 20) + 6} to"),
])
def test_other_bytes_differ(way, count, call, text, tmp_path):
    found = verdict_of(record_way(tmp_path, way))
    assert (found["verdict"], found["differences"], found["first"]["call"]) == ("differs", count, call), found
    assert re.search(text, found["first"]["text"]) and found["reason"] == "addresses"


def test_a_difference_fails_only_if_strict_and_rr_has_none(tmp_path):
    job = record_way(tmp_path, "several", engine="rr")
    assert job.verify("--strict") == ["rank 0 matches: rr, exit 0"]
    summary = f"5 differences, the first at call 3 (MPI_Allreduce, {line_of('reduces')})"
    line, = job.verify("--engine", "calls")
    assert line.startswith(f"rank 0 differs: calls, exit 0; {summary}") and "--engine rr replays it exactly" in line
    assert job.mpirr("verify", "--engine", "calls", "--strict").expect(125).stdout == line + "\n"
    assert summary in job.expect_replay(0, "--engine", "calls").stderr


@pytest.mark.parametrize("way, status, reason, words", [
    ("threads", 0, "threads", "threads, whose order"),
    ("address", 125, "addresses", "addresses, which differ from run to run; record with --engine rr"),
])
def test_the_likely_reason_is_named(way, status, reason, words, tmp_path):
    found = verdict_of(record_way(tmp_path, way, options=["--random-addresses"]), status=status)
    assert found["reason"] == reason and words in found["text"]


@pytest.mark.parametrize("way, status, expected, found", [
    ("crash-elsewhere", 139, f"SIGSEGV in assemble at {line_of('assembles')}", f"in solve at {line_of('solves')}"),
    ("crash-handled", 11, f"SIGSEGV in assemble at {line_of('assembles')}", f"in solve at {line_of('solves')}"),
    ("crash-caller", 134, f"from crash at {line_of('gives up first')}", f"from crash at {line_of('gives up later')}"),
])
def test_a_crash_at_another_place_fails(way, status, expected, found, tmp_path):
    job = record_way(tmp_path, way, status=None)
    assert job.json("info")["ranks"][0]["status"] == status
    replay = job.replay(0).expect(125)
    assert re.search(f"expected .*{expected}, found .*{found}", replay.stderr) and "as recorded" not in replay.stderr
    assert verdict_of(job, status=125)["verdict"] == "fails"


# UCX and Open MPI print backtraces, with addresses.
@pytest.mark.parametrize("mpi, way, redirect", [
    (MPICH, "crash-same", ""), (OPEN_MPI, "crash-same", ""), (OPEN_MPI, "crash-same", "2>&1"),
    (MPICH, "crash-overflow", ""),
])
def test_the_same_crash_matches(mpi, way, redirect, tmp_path):
    job = record_way(tmp_path, way, mpi=mpi, redirect=redirect, status=None)
    remark = "; the end of its output could not be compared" if redirect else ""
    assert job.verify("--strict") == ["rank 0 matches: calls, SIGSEGV" + remark]


@pytest.mark.parametrize("engine, redirect", [("calls", ""), ("calls", "2>&1"), ("rr", "")])
def test_what_the_library_prints_is_left_out(engine, redirect, tmp_path):
    job = record_way(tmp_path, "library", ranks=2, engine=engine, redirect=redirect)
    rank = next(rank for rank in (0, 1) if "library puts" in job.output(rank))
    for way in {engine, "calls"}:
        assert job.verify("--strict", "--engine", way) == [f"rank {rank} matches: {way}, exit 0" for rank in (0, 1)]
    lines = [line for line in job.output(rank).splitlines() if not line.startswith("library")]
    assert job.replay(rank, "--engine", "calls").expect(0).stdout.splitlines() == lines and "after" in lines


@pytest.mark.parametrize("way, status", [("stop", 4), ("abort", 3)])
def test_fortran_matches_despite_its_backtrace_and_open_units(way, status, tmp_path):
    # With Open MPI 5, only the recorded run has floating-point flags for gfortran to report.
    program = OPEN_MPI.compile("journal/stops.f90", "-ffpe-summary=none")
    job = record(OPEN_MPI, 1, [program, way], tmp_path, engine="calls", status=status)
    assert "time" in job.expect_replay(0, status=status).stdout
    assert job.verify("--strict") == [f"rank 0 matches: calls, exit {status}"]


def test_a_warning_of_ucx_is_left_out(tmp_path):
    job = record_way(tmp_path, "unreceived", ranks=2, status=None)
    if "unmatched message" in job.result.stderr or "UCX" not in job.output(1):  # MPICH 4.2 aborts instead.
        unavailable("this MPICH does not warn of a message that was never received")
    assert job.verify("--strict") == [f"rank {rank} matches: calls, exit 0" for rank in (0, 1)]


def test_a_replay_stops_in_a_signal_handler_that_has_interrupted_malloc(tmp_path):
    job = record_way(tmp_path, "timer")
    for _ in range(8):
        found = verdict_of(job, status=125)
        assert found["reason"] == "signal" and "open of beat" in found["text"] and "SIGUSR1" in found["text"]


def test_nothing_is_suggested_that_cannot_be_replayed(tmp_path):
    job = record_way(tmp_path, "node-table", ranks=2, status=None, env={"MPIRR_SHARED_WINDOWS": 0})
    assert "mpirr debug" not in job.result.stderr
    why = job.json("why")
    assert any("MPI_Win_allocate_shared" in sentence for sentence in why["unknown"])
    assert shlex.split(why["command"])[1] == "log"
    assert "MPI_Win_allocate_shared" in mpirr(*shlex.split(why["command"])[1:]).expect(0).stdout
    refusal = job.replay(1, "--engine", "rr")
    refusal.expect_refusal("MPI_Win_allocate_shared")
    assert "try --engine" not in refusal.stderr


@pytest.mark.parametrize("engine", ["calls", "rr"])
def test_an_abort_is_not_called_a_kill_and_leaves_nobody_writing(engine, tmp_path):
    if engine == "rr":
        need_rr()
    recorder = [MPIRR, "record", "--engine", engine, "-o", "rec", MPICH.compile(SOURCE, "-pthread"), "abort"]
    script = '"$@" > job.log 2>&1; echo $? rec/*/end.json rec/*/pulse'
    result = run(["sh", "-c", script, "sh", *MPICH.launcher(3), *recorder], cwd=tmp_path, env=MPICH.env)
    assert result.stdout.split() == ["9", *(f"rec/rank-{rank}/end.json" for rank in range(3)), "rec/*/pulse"]
    job = Job(MPICH, tmp_path)
    replay = job.replay(0, "--engine", engine).expect(9)
    assert replay.stdout.startswith("pid ") and "SIGKILL" not in replay.stderr
    assert [" matches: " in line for line in job.verify("--strict")] == [True] * 3


def test_reading_the_tail_of_a_growing_file_takes_linear_space(tmp_path):
    rounds = 200
    job = record_way(tmp_path, "tail", rounds, ranks=2)
    size = sum(path.stat().st_size for path in (job.recording / "rank-1").rglob("*"))
    assert size < 2 * rounds * 16384
    (tmp_path / "growing").unlink()
    assert not job.expect_replay(1).messages()


def test_a_journal_without_room_to_start_is_not_blamed_on_the_program(tmp_path):
    private_mounts = [need_program("unshare"), "--map-root-user", "--mount"]
    small_disk = "mkdir -p disk && mount -t tmpfs -o size=1M none disk"
    if run([*private_mounts, "sh", "-c", small_disk], cwd=tmp_path).status != 0:
        unavailable("a private file system cannot be mounted here")
    fill_then_run = ["sh", "-c", 'cat /dev/zero > disk/filler; exec "$@"', "sh", MPICH.compile("hello.cc")]
    job = [*MPICH.launcher(1), MPIRR, "record", "--engine", "calls", "-o", "disk/rec", "--", *fill_then_run]
    script = f'{small_disk} && "$@" && ! "$0" log disk/rec && "$0" replay disk/rec'
    result = run([*private_mounts, "sh", "-c", script, MPIRR, *job], cwd=tmp_path, env=MPICH.env).expect(125)
    refusals = [message for message in result.messages() if "has no journal" in message]
    assert len(refusals) == 2 and all("no room on the disk" in message for message in refusals), repr(result)
