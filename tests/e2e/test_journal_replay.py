"""How a `calls` replay ends, diverges, and runs under tools."""

import os
import re
import shutil
import signal

import pytest

from harness import (MPICH, MPICH5_OFI, MPIRR, PROGRAMS, Job, Running, need_program, record, run, start_recording,
                     unavailable, wait_until)


def line_of(source, comment):
    lines = (PROGRAMS / "journal" / source).read_text().splitlines()
    return f"{source}:{next(n for n, line in enumerate(lines, 1) if line.endswith(comment))}"


def steps(*flags):
    return MPICH.compile("journal/steps.c", *flags)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return record(MPICH, 2, [steps()], tmp_path_factory.mktemp("steps"), engine="calls")


def test_a_differing_call_is_named_with_its_line(job):
    message, = job.replay(0, "--exe", steps("-DTAG=8")).expect(125).messages()
    assert f"divergence at call 3 (MPI_Recv, {line_of('steps.c', '// receives')})" in message
    assert re.search("expected .*7.*, found .*8", message)


def test_a_program_that_ends_early_diverges(job):
    message, = job.replay(0, "--exe", steps("-DRETURNS")).expect(125).messages()
    assert "after call 3: expected MPI_Recv" in message and line_of("steps.c", "// receives") in message


def test_added_prints_queries_clocks_and_files_do_not_disturb(job):
    lines = job.replay(0, "--exe", steps("-DPRINTS")).expect(0).stdout.splitlines()
    assert lines[::2] == job.output(0).splitlines()
    assert len(lines) == 6 and all(re.fullmatch(r"added in 0 of 2 at \d+, 0: 0", line) for line in lines[1::2])
    assert not (job.cwd / "debug.txt").exists()


def test_a_sanitizer_finds_the_programs_fault_and_no_other(job):
    job.expect_replay(0, "--exe", steps("-fsanitize=address"))
    replay = job.replay(0, "--exe", steps("-DUSES_FREED", "-fsanitize=address", "-Wno-use-after-free")).expect(1)
    assert "heap-use-after-free" in replay.stderr and line_of("steps.c", "// freed") in replay.stderr


@pytest.mark.parametrize("tool, output", [
    ("strace -o traced", "traced"),
    pytest.param("heaptrack -o heap", "heap.*", marks=pytest.mark.slow)])
def test_a_tool_keeps_its_own_output(job, tool, output):
    need_program(tool.split()[0])
    assert job.output(0) in job.replay(0, "--under", tool).expect(0).stdout
    written, = job.cwd.glob(output)
    assert written.stat().st_size > 1000


def test_bad_requests_are_refused(job):
    job.replay(0, "--under", "no-such-tool -x").expect_refusal("no-such-tool", "not in PATH")
    job.replay(0, "--under", "cat | cat").expect_refusal("not one command")
    job.replay(0, "--under", "true").expect_refusal("before the journal was loaded")
    job.replay(0, "--exe", "./absent").expect_refusal("no such file")


def test_a_changed_program_is_refused_unless_a_copy_was_packed(tmp_path):
    program = shutil.copy(steps(), tmp_path)
    job = record(MPICH, 2, [program], tmp_path, engine="calls")
    shutil.copy(steps("-DTAG=8"), program)
    job.replay(0).expect_refusal("has changed", "--exe")
    root = job.recording / "rank-0/root" / tmp_path.relative_to("/")
    root.mkdir(parents=True)
    shutil.copy(steps(), root)
    job.expect_replay(0)


@pytest.fixture
def library(tmp_path):
    (tmp_path / "extra.c").write_text("int extra;")
    run(["gcc", "-shared", "extra.c", "-o", "libextra.so"], cwd=tmp_path).expect(0)
    return tmp_path / "libextra.so"


def test_dlopen_still_searches_its_callers_runpath(library, tmp_path):
    program = steps(f"-Wl,--enable-new-dtags,-rpath,{library.parent}")
    # UCX 1.18's own hook on dlopen loses the RUNPATH, with or without mpirr.
    job = record(MPICH, 2, [program, "plugin"], tmp_path, engine="calls", env={"UCX_MEM_EVENTS": "n"})
    assert "loaded 1" in job.expect_replay(0).stdout


def test_a_packed_library_stands_in_for_one_that_is_gone(library, tmp_path):
    job = record(MPICH, 2, [steps("-Wl,--no-as-needed", f"-L{tmp_path}", "-lextra")], tmp_path, engine="calls",
                 env={"LD_LIBRARY_PATH": tmp_path})
    root = job.recording / "rank-0/root" / tmp_path.relative_to("/")
    root.mkdir(parents=True)
    shutil.move(library, root)
    job.expect_replay(0)
    assert "find its libraries" in job.replay(1).expect(125).stderr


def test_an_input_that_the_journal_cannot_see_shows_in_the_output(tmp_path):
    job = record(MPICH, 2, [steps(), "raw-input"], tmp_path, engine="calls")
    assert "standard output differs from the recording in line 4" in job.replay(0).expect(125).stderr


def test_a_crash_is_replayed(tmp_path):
    job = record(MPICH, 2, [steps(), "crash"], tmp_path, engine="calls", status=None)
    assert "SIGSEGV, as recorded" in job.expect_replay(0, status=139).stderr


@pytest.mark.parametrize("mpi", [MPICH, MPICH5_OFI])
def test_an_abort_is_replayed(mpi, tmp_path):
    job = record(mpi, 2, [mpi.compile("journal/steps.c"), "abort"], tmp_path, engine="calls", status=3)
    assert "it ended with exit 3" in job.expect_replay(0, status=3).stderr


def test_a_replay_that_misses_the_ranks_last_call_diverges(tmp_path):
    command = ["bash", "-c", 'exec "$0" abort-with-descriptor 99</dev/null', steps()]
    job = record(MPICH, 2, command, tmp_path, engine="calls", status=3, options=["--ranks", 0])
    assert re.search("expected MPI_Abort.*found the program's end", job.replay(0).expect(125).stderr)


def test_a_crash_handler_may_open_files_while_malloc_is_locked(tmp_path):
    job = record(MPICH, 1, [MPICH.compile("journal/corrupts_heap.c", "-pthread")], tmp_path, engine="calls", status=7)
    assert job.output(0).startswith("handler opened")
    job.expect_replay(0, status=7)


def test_ranks_that_were_killed_computing_waiting_and_polling(tmp_path):
    with start_recording(MPICH, 3, [steps(), "killed"], tmp_path, engine="calls", keep_output=True) as running:
        running.wait_for("computing in")
        running.wait_for("polling")
        wait_until(lambda: b"MPI_Recv" in (tmp_path / "rec/rank-1/journal").read_bytes(), "rank 1 to wait")
        os.kill(int(re.search(r"computing in (\d+)", running.stderr)[1]), signal.SIGKILL)
        job = Job(MPICH, tmp_path, running.finish())
        running.expect_no_survivors()
    assert "the rank was computing" in job.expect_replay(0, status=137).stderr
    assert line_of("steps.c", "// waits") in job.expect_replay(1, status=137).stderr
    assert int(re.search(r"ends at call (\d+) \(MPI_Iprobe", job.expect_replay(2, status=137).stderr)[1]) > 200000
    assert (job.recording / "rank-2/journal").stat().st_size < 200_000


def test_a_killed_replay_leaves_no_scratch_files(job, tmp_path):
    command = [MPIRR, "replay", job.recording, "--under", "sh -c 'echo started && read never'"]
    with Running(command, env={"TMPDIR": tmp_path}) as running:
        running.wait_for("started")
        assert list(tmp_path.iterdir())
        os.killpg(running.process.pid, signal.SIGKILL)
        running.expect_no_survivors()
    assert not list(tmp_path.iterdir())


def test_the_job_outlives_a_full_disk(tmp_path):
    private_mounts = [need_program("unshare"), "--map-root-user", "--mount"]
    small_disk = "mount -t tmpfs -o size=1M none ."
    if run([*private_mounts, "sh", "-c", small_disk], cwd=tmp_path).status != 0:
        unavailable("a private file system cannot be mounted here")
    job = [*MPICH.launcher(2), MPIRR, "record", "--engine", "calls", "--ranks", "0", "-o", "rec", steps(), "long"]
    script = f'{small_disk} && cd "$PWD" && "$@" && echo job succeeded && "$0" replay rec'
    result = run([*private_mounts, "sh", "-c", script, MPIRR, *job], cwd=tmp_path, env=MPICH.env).expect(125)
    assert "job succeeded" in result.stdout
    assert re.search(r"no data from call \d+ on because the disk is full", result.stderr), repr(result)


@pytest.mark.parametrize("name", ["journal", "data"])
def test_a_damaged_record_is_never_served(name, tmp_path):
    job = record(MPICH, 2, [steps(), "long"], tmp_path, engine="calls")
    journal = job.recording / "rank-0" / name
    data = bytearray(journal.read_bytes())
    data[-100] ^= 1
    journal.write_bytes(data)
    assert "the journal is damaged" in job.replay(0).expect(125).stderr
