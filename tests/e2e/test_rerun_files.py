"""A rerun changes no file of the user's, and yet its ranks read what they read before."""

import os
import shutil
from pathlib import Path

import pytest

from harness import ALL, MPICH, OPEN_MPI, PROGRAMS, Job, Mpi, need_program, record, unavailable

BLOCK = 256 << 10
LARGE = 65 << 20  # More than a recording stores.


def tree(directory: Path, *, with_times: bool = True) -> dict[str, object]:
    """All but what mpirr and the harness were asked to make."""
    found: dict[str, object] = {}
    for path in directory.rglob("*"):
        name = str(path.relative_to(directory))
        if name.startswith(("rec", "full", "kept", "out.", "again.")):
            continue
        contents = path.read_bytes() if path.is_file() else None
        found[name] = (contents, path.stat().st_mtime_ns, path.stat().st_mode) if with_times else contents
    return found


def expect_harmless_rerun(job: Job, *arguments: object, **options: object) -> None:
    before = tree(job.cwd)
    assert "the rerun matches" in job.expect_rerun(*arguments, **options).messages()
    assert tree(job.cwd) == before


def expect_kept(job: Job, *names: str) -> None:
    """The rerun wrote just these files, and as the first run did."""
    kept = {name: data for name, data in tree(job.cwd / "kept", with_times=False).items() if data is not None}
    assert sorted(kept) == sorted(names)
    assert [name for name in names if kept[name] != (job.cwd / name).read_bytes()] == []


def record_files(mpi: Mpi, cwd: Path, *arguments: object, engine: str = "order") -> Job:
    return record(mpi, 2, [mpi.compile("files/files.c"), *arguments], cwd, engine=engine)


def record_among_files(mpi: Mpi, cwd: Path, way: str, engine: str = "order") -> Job:
    for name in ("input", "restart", "patched"):
        (cwd / name).write_bytes(os.urandom(2 * BLOCK))
    for name in ("log", "old", "stale", "long", "doomed"):
        (cwd / name).write_text(f"{name} from before\n")
    (cwd / "empty").mkdir()
    job = record_files(mpi, cwd, way, engine=engine)
    # What the first run removed must survive the second, and what it only read is no longer needed.
    for name in ("old", "stale", "doomed", "input", "missing"):
        (cwd / name).write_text(f"{name} from before\n")
    return job


@pytest.mark.parametrize("mpi, engine", [(MPICH, "order"), (OPEN_MPI, "calls")])
def test_posix_files_are_shared_by_ranks_and_children_and_by_nobody_else(mpi: Mpi, engine: str, tmp_path: Path) -> None:
    job = record_among_files(mpi, tmp_path, "posix", engine)
    expect_harmless_rerun(job, "--keep-files", "kept")
    expect_kept(job, "restart", "patched", "log", "long", "joined", "results/older", "results/common",
                "results/part.0", "results/part.1")


@pytest.mark.parametrize("mpi", ALL)
def test_mpi_io_goes_to_the_view(mpi: Mpi, tmp_path: Path) -> None:
    job = record_among_files(mpi, tmp_path, "mpi-io")
    expect_harmless_rerun(job, "--keep-files", "kept")
    expect_kept(job, "restart", "patched", "log", "new")


def test_fortran_units(tmp_path: Path) -> None:
    for name in ("restart.0", "restart.1", "log", "stale"):
        (tmp_path / name).write_text("1.5\n")
    job = record(OPEN_MPI, 2, [OPEN_MPI.compile("files/units.f90")], tmp_path, engine="order")
    (tmp_path / "stale").touch()
    expect_harmless_rerun(job, "--keep-files", "kept")
    expect_kept(job, "restart.0", "restart.1", "field.0", "field.1", "log")


def test_ranks_that_took_turns_through_files_do_so_again(tmp_path: Path) -> None:
    job = record_files(MPICH, tmp_path, "relay")
    expect_harmless_rerun(job, "--keep-files", "kept")
    expect_kept(job, "log", "done.0", "done.1")


@pytest.mark.parametrize("way", ["posix", "mpi-io"])
def test_a_new_recording_needs_neither_the_old_one_nor_any_file(way: str, tmp_path: Path) -> None:
    (tmp_path / "job").mkdir()
    job = record_among_files(MPICH, tmp_path / "job", way)
    expect_harmless_rerun(job, "--ranks", 1, "-o", "full")
    shutil.rmtree(job.recording)
    (job.cwd / "full").rename(job.recording)
    for name in ("input", "restart", "patched"):
        (job.cwd / name).unlink()
    job.expect_replay(1)
    assert len(job.verify("-r", 1, "--strict")) == 1
    expect_harmless_rerun(job)


def size_of(directory: Path) -> int:
    return sum({path.stat().st_ino: path.stat().st_size for path in directory.rglob("*") if path.is_file()}.values())


def test_an_order_recording_does_not_grow_with_what_the_job_reads_back(tmp_path: Path) -> None:
    steps, allowance = 80, 5 << 20
    job = record_files(MPICH, tmp_path, "churn", steps)
    assert size_of(job.recording / "rank-1") < allowance + steps * 5 * BLOCK / 300
    expect_harmless_rerun(job, "--ranks", 0, "-o", "full")
    shutil.rmtree(job.recording)
    shutil.rmtree(job.cwd / "results")
    (job.cwd / "full").rename(job.recording)
    job.expect_replay(0)


def test_a_file_that_is_read_back_with_other_contents_is_named(tmp_path: Path) -> None:
    result = record_files(MPICH, tmp_path, "drift").expect_rerun()
    assert any("own." in line and "differ" in line for line in result.messages()), result


def record_restart(cwd: Path, how: str) -> Job:
    with (cwd / "restart").open("wb") as file:
        file.write(os.urandom(2 * BLOCK))
        file.truncate(LARGE)
    return record_files(MPICH, cwd, "restart", how)


@pytest.mark.parametrize("how", ["overwrite", "mpi-overwrite"])
def test_a_large_input_that_was_overwritten_is_refused_before_the_program_starts(how: str, tmp_path: Path) -> None:
    job = record_restart(tmp_path, how)
    result = job.rerun().expect(125)
    assert len(result.messages()) == 1 and f"{tmp_path}/restart has changed" in result.messages()[0], result
    assert job.rerun_output(0) == job.rerun_output(1) == ""


@pytest.mark.parametrize("how", ["replace", "mpi-replace", "mpi-keep"])
def test_a_large_input_that_was_replaced_or_left_alone_is_read_again(how: str, tmp_path: Path) -> None:
    job = record_restart(tmp_path, how)
    assert (size_of(job.recording) < LARGE / 10) == (how == "mpi-keep")
    expect_harmless_rerun(job)


@pytest.mark.slow
def test_lammps_continues_from_the_restart_file_that_it_overwrote(tmp_path: Path) -> None:
    command = [need_program("lmp"), "-in", PROGRAMS / "files/continue.lammps"]
    OPEN_MPI.run(1, command, cwd=tmp_path).expect(0)
    job = record(OPEN_MPI, 2, command, tmp_path, engine="order", env={"OMP_NUM_THREADS": "1"})
    expect_harmless_rerun(job, "--keep-files", "kept")
    expect_kept(job, "log.lammps", "melt.dump", "melt.a", "melt.b", "melt.restart")


@pytest.mark.slow
def test_h5py_reads_back_its_parallel_file(tmp_path: Path) -> None:
    if not os.path.isdir("/usr/lib/python3/dist-packages/h5py/_debian_h5py_mpi"):
        unavailable("h5py for MPI is not installed")
    job = record(OPEN_MPI, 2, ["/usr/bin/python3", PROGRAMS / "applications/checkpoint.py"], tmp_path, engine="order")
    expect_harmless_rerun(job, "--keep-files", "kept")
    expect_kept(job, "checkpoint.h5")
