"""A `calls` replay gets every input as it was, and touches nothing."""

import ctypes
import os
import shutil
import signal
import sys

import pytest

from harness import MPICH, OPEN_MPI, Running, record


def make_inputs(directory):
    (directory / "data").mkdir(parents=True)
    (directory / "data/early.txt").write_text("read before MPI_Init\n")
    (directory / "data/input.txt").write_text("read after it\n")


def snapshot(directory):
    return {path: (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns) if path.is_file() else None
            for path in directory.rglob("*")}


def has_landlock():
    create_ruleset, version = 444, 1
    return ctypes.CDLL(None).syscall(create_ruleset, None, 0, version) >= 3


@pytest.mark.parametrize("mpi, engine", [(MPICH, "calls"), (OPEN_MPI, "calls"), (MPICH, "rr")])
def test_every_input_is_as_recorded(mpi, engine, tmp_path):
    make_inputs(tmp_path)
    job = record(mpi, 2, [mpi.compile("journal/inputs.cc", "-pthread")], tmp_path, engine=engine, stdin="one\ntwo\n")
    for line in ("early file: read before MPI_Init", "file: read after it", "stdin: two", "glob: 2"):
        assert line in job.output(0)
    (tmp_path / "data/input.txt").write_text("changed\n")
    (tmp_path / "data/early.txt").unlink()
    (tmp_path / "data/later.txt").write_text("was not there\n")
    for rank in (0, 1):
        assert not job.expect_replay(rank, "--engine", "calls", env={"NEW": "1"}).messages()


def test_files_are_stored_once_and_the_directory_may_be_gone(tmp_path):
    work = tmp_path / "work"
    make_inputs(work)
    (work / "typed").write_text("from a file\n")
    wrapper = ["sh", "-c", 'echo wrapper; cd work && "$0" < typed; echo wrapper']
    job = record(MPICH, 2, [*wrapper, MPICH.compile("journal/inputs.cc", "-pthread")], tmp_path, engine="calls")
    copies = [path for path in job.recording.glob("rank-*/files/*") if path.read_text() == "read after it\n"]
    assert len(copies) == 2 and copies[0].samefile(copies[1])

    shutil.rmtree(work)
    assert "stdin: from a file" in job.output(0)
    assert job.replay(0).expect(0).stdout == job.output(0).replace("wrapper\n", "")
    assert not work.exists()

    copies[0].chmod(0o600)
    copies[0].write_text("read after iT\n")
    assert "input.txt, is missing, or damaged" in job.replay(0).expect(125).stderr


def test_a_large_file_is_known_by_its_checksum(tmp_path):
    large = tmp_path / "large"
    large.touch()
    os.truncate(large, 65 << 20)
    job = record(MPICH, 2, [MPICH.compile("journal/steps.c"), "read"], tmp_path, engine="calls")
    assert sum(path.stat().st_size for path in job.recording.rglob("*")) < 1 << 20
    job.expect_replay(0)
    with large.open("r+b") as file:
        file.seek(40 << 20)
        file.write(b"x")
    assert f"{large} has changed since it was recorded" in job.replay(0).expect(125).stderr


def test_what_another_rank_writes_into_an_open_file_is_read_again(tmp_path):
    (tmp_path / "shared").write_text("0\n")
    job = record(MPICH, 2, [MPICH.compile("journal/steps.c"), "share"], tmp_path, engine="calls")
    assert f"rank 1 wrote {(tmp_path / 'shared').read_text()}" in job.output(0)
    assert not job.expect_replay(0).messages()


def record_changing_files(directory, *arguments):
    for name in ("numbers", "direct", "large"):
        (directory / name).write_text("1\n")
    os.truncate(directory / "large", 65 << 20)
    shutil.copy(MPICH.compile("calls/profiling_tool.c", "-shared", "-fPIC"), directory / "plugin.so")
    return record(MPICH, 2, [MPICH.compile("journal/changing_files.c"), *arguments], directory, engine="calls")


def test_files_that_change_during_the_job_are_read_mapped_and_run_as_they_were(tmp_path):
    job = record_changing_files(tmp_path)
    total = sum(int(word) for word in (tmp_path / "numbers").read_text().split())
    for line in (f"before the writer {total}", f"after it {total}", "sizes 8 8", f"script {total - 1}", "loaded 1"):
        assert line in job.output(0)
    (tmp_path / "common").unlink()
    for rank in (0, 1):
        assert not job.expect_replay(rank).messages()


def test_a_large_file_that_was_read_and_then_overwritten_is_refused(tmp_path):
    job = record_changing_files(tmp_path, "reads-first")
    with (tmp_path / "large").open("r+b") as file:
        file.write(b"changed")
    assert f"{tmp_path / 'large'} has changed since it was recorded" in job.replay(0).expect(125).stderr


@pytest.mark.parametrize("options", [[], ["--under", "env"]])
def test_a_librarys_constructor_changes_no_file(options, tmp_path):
    library = MPICH.compile("journal/logging_library.c", "-shared", "-fPIC")
    job = record(MPICH, 2, [MPICH.compile("journal/steps.c", "-Wl,--no-as-needed", library)], tmp_path, engine="calls")
    for name in ("library.log", "library.old"):
        (tmp_path / name).write_text("the user's\n")
    before = snapshot(tmp_path)
    job.expect_replay(0, *options)
    assert snapshot(tmp_path) == before


def test_a_replay_changes_no_file_and_signals_nobody(tmp_path):
    names = ("overwritten", "log", "input", "removed", "truncated", "linked", "removed-by-child", "raw")

    def restore_files():
        for name in names:
            (tmp_path / name).unlink(missing_ok=True)
            (tmp_path / name).write_text(f"the user's {name}\n")

    # It counts the signals that are waiting for it each time that it is asked.
    bystander_code = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
print("listening", flush=True)
for line in sys.stdin:
    print(line.strip(), signal.sigtimedwait([signal.SIGUSR1], 0) is not None, flush=True)
"""
    restore_files()
    with Running([sys.executable, "-c", bystander_code]) as bystander:
        bystander.wait_for("listening")
        job = record(MPICH, 1, [MPICH.compile("journal/changes.c"), bystander.process.pid], tmp_path, engine="calls")
        bystander.send("recording\n")
        bystander.wait_for("recording True")
        assert "kill other 0\ncaught 1" in job.output(0) and "child\nsystem 0" in job.output(0)
        written = {name: (tmp_path / name).read_text()
                   for name in ("overwritten", "log", "results/final", "linked", "by-child")}

        restore_files()
        shutil.rmtree(tmp_path / "results")
        if not has_landlock():
            (tmp_path / "raw").unlink()
        before = snapshot(tmp_path)
        job.expect_replay(0)
        assert snapshot(tmp_path) == before
        bystander.send("replay\n")
        bystander.wait_for("replay False")
        bystander.process.send_signal(signal.SIGTERM)

    job.expect_replay(0, "--keep-files", "kept")
    kept = {str(path.relative_to(tmp_path / "kept")): path.read_text()
            for path in (tmp_path / "kept").rglob("*") if path.is_file()}
    assert kept == {**written, "truncated": "t"}
    job.expect_replay(0, "--keep-files", ".")
    assert (tmp_path / "log").read_text() == "the user's log\n" and (tmp_path / "log.1").read_text() == written["log"]
