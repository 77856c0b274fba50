"""Every MPI build under both engines, with nothing set by the user. docs/support.md rests on these."""

import pytest

from harness import ALL, INTEL, MPICH, OPEN_MPI, record


@pytest.mark.parametrize("engine", ["rr", "calls"])
@pytest.mark.parametrize("mpi", ALL)
def test_messages_windows_and_files_replay(mpi, engine, tmp_path):
    job = record(mpi, 2, [mpi.compile("tour.c")], tmp_path, engine=engine)
    assert len(job.result.messages()) == 1, job.result
    assert [rank["shared_memory"] for rank in job.json("info")["ranks"]] == [[], []]
    job.expect_replay(0)
    job.expect_replay(1, "--engine", "calls")
    if engine == "rr":
        job.expect_replay(1)


@pytest.mark.parametrize("mpi, settings", [
    (MPICH, {"UCX_TLS": "sm,self", "UCX_NET_DEVICES": "mlx5_0:1,lo"}),
    (INTEL, {"I_MPI_FABRICS": "shm", "I_MPI_OFI_PROVIDER": "psm3"}),
    (OPEN_MPI, {"OMPI_MCA_btl": "vader,self", "OMPI_MCA_osc": "rdma,sm"}),
], ids=["mpich", "intel", "openmpi"])
def test_settings_that_would_spoil_the_recording_give_way_and_are_named(mpi, settings, tmp_path):
    job = record(mpi, 2, [mpi.compile("tour.c")], tmp_path, env=settings)
    [message] = [line for line in job.result.messages() if "settings" in line]
    assert all(f"{name}={value} (now " in message for name, value in settings.items()), message
    job.expect_replay(1)


@pytest.mark.parametrize("mpi", [MPICH, OPEN_MPI])
def test_isolation_is_noted_once_and_a_shared_window_ends_the_job(mpi, tmp_path):
    job = record(mpi, 2, [mpi.compile("node_local.c"), "window"], tmp_path, status=None)
    assert job.result.status != 0 and "got memory" not in job.output(0) + job.output(1)
    assert any("MPI_Win_allocate_shared" in line and "--engine calls" in line for line in job.result.messages())
    assert job.output(0).startswith("node of 1")
    assert sum("size 1" in line for line in job.result.messages()) == 1, job.result
