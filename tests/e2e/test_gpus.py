"""Programs with MPI buffers in device memory, against a stand-in for the driver."""

import shutil

import pytest

from harness import MPICH, OPEN_MPI, PROGRAMS, compile_plain, need_rr, record


def solver(mpi, directory, *flags, hip=False, late=False):
    kind = ["-DHIP"] if hip else []
    driver = directory / ("libamdhip64.so.6" if hip else "libcuda.so.1")
    if not driver.exists():
        shutil.copy(compile_plain("gpu/driver.c", "-shared", "-fPIC", f"-Wl,-soname,{driver.name}", *kind), driver)
    aware = mpi.compile("gpu/aware_mpi.c", "-shared", "-fPIC")
    loading = [f'-DLATE="{driver.name}"'] if late else [driver]
    return mpi.compile("gpu/solver.c", *kind, *flags, aware, *loading, f"-Wl,-rpath,{directory}")


def record_on_gpu(mpi, command, directory, env=(), **options):
    """On the last GPU of four."""
    (directory / "gpus").write_text("4")
    env = {"GPUS_FILE": directory / "gpus", "CUDA_VISIBLE_DEVICES": 3, **dict(env)}
    return record(mpi, 2, command, directory, env=env, **options)


@pytest.mark.parametrize("mpi, hip, late", [(MPICH, False, False), (OPEN_MPI, False, True), (MPICH, True, True)])
def test_a_rank_replays_on_a_machine_with_one_gpu(mpi, hip, late, tmp_path):
    job = record_on_gpu(mpi, [solver(mpi, tmp_path, hip=hip, late=late)], tmp_path, engine="calls")
    assert job.output(1).count("step") == 3 and len(job.result.messages()) == 1, repr(job.result)
    (tmp_path / "gpus").write_text("1")
    assert job.expect_replay(1).messages() == []
    assert job.verify("--strict") == [f"rank {rank} matches: calls, exit 0" for rank in (0, 1)]
    changed = job.replay(1, "--exe", solver(mpi, tmp_path, "-DCHANGE=1", hip=hip, late=late))
    assert "the data that the rank sends differs" in changed.stderr


def test_an_order_recording_reruns_into_one_that_replays(tmp_path):
    # A rerun steers the library by calls that aware_mpi.c does not see.
    job = record_on_gpu(MPICH, [solver(MPICH, tmp_path)], tmp_path, engine="order", env={"GPU_IS_MANAGED": 1})
    assert "step 3" in job.output(1)
    job.expect_rerun("--ranks", 1, "-o", "full")
    shutil.rmtree(job.recording)
    (tmp_path / "full").rename(job.recording)
    job.expect_replay(1)


def test_a_replay_stops_where_the_gpu_had_failed(tmp_path):
    job = record_on_gpu(MPICH, [solver(MPICH, tmp_path), "fault"], tmp_path, engine="calls")
    assert sum("could not be copied" in message for message in job.result.messages()) == 1
    assert "cannot replay a buffer in device memory that could not be copied" in job.replay(1).expect(125).stderr


def test_why_shows_a_wait_for_the_device(tmp_path):
    job = record_on_gpu(MPICH, [solver(MPICH, tmp_path), "hang"], tmp_path, engine="calls", status=124,
                        options=["--timeout", "2s"])
    lines = (PROGRAMS / "gpu/solver.c").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if text.endswith("// the device wait"))
    why = job.mpirr("why").stdout
    assert f"solver.c:{line}" in why and "gpu_wait_for_ever" in why, why


def test_with_no_engine_a_gpu_program_gets_the_journal(tmp_path):
    need_rr()
    job = record_on_gpu(MPICH, [solver(MPICH, tmp_path)], tmp_path, engine=None)
    assert sum("using the call journal, since solver uses a GPU" in line for line in job.result.messages()) == 1
    assert "step 3" in job.output(0)


@pytest.mark.parametrize("late", [False, True])
def test_rr_says_that_it_hides_the_gpu(late, tmp_path):
    job = record_on_gpu(MPICH, [solver(MPICH, tmp_path, late=late)], tmp_path, engine="rr")
    assert job.output(0) == "no GPU\n"
    assert sum("under rr the program finds no GPU" in line for line in job.result.messages()) == 1
