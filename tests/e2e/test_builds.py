"""Every MPI build under both engines, with nothing set by the user. docs/support.md rests on these."""

import pytest

from harness import ALL, INTEL, MPICH, MPICH5_UCX, OPEN_MPI, record


@pytest.mark.parametrize("engine", ["rr", "calls"])
@pytest.mark.parametrize("mpi", ALL)
def test_messages_windows_and_files_replay(mpi, engine, tmp_path):
    job = record(mpi, 2, [mpi.compile("tour.c")], tmp_path, engine=engine)
    assert len(job.result.messages()) == (2 if (mpi, engine) == (MPICH5_UCX, "rr") else 1), job.result
    assert [rank["shared_memory"] for rank in job.json("info")["ranks"]] == [[], []]
    job.expect_replay(0, "--engine", engine)
    job.expect_replay(1, "--engine", "calls")
    if engine == "rr":
        job.expect_replay(1, "--engine", "rr")


@pytest.mark.parametrize("mpi, settings", [
    (MPICH, {"UCX_TLS": "sm,self", "UCX_NET_DEVICES": "mlx5_0:1,lo"}),
    (INTEL, {"I_MPI_FABRICS": "shm", "I_MPI_OFI_PROVIDER": "psm3"}),
    (OPEN_MPI, {"OMPI_MCA_btl": "vader,self", "OMPI_MCA_osc": "rdma,sm"}),
    (MPICH5_UCX, {"MPIR_CVAR_CH4_NETMOD": "ucx"}),
], ids=["mpich", "intel", "openmpi", "mpich5"])
def test_settings_that_would_spoil_the_recording_give_way_and_are_named(mpi, settings, tmp_path):
    job = record(mpi, 2, [mpi.compile("tour.c")], tmp_path, env=settings)
    [message] = [line for line in job.result.messages() if "settings" in line]
    assert all(f"{name}={value} (now " in message for name, value in settings.items()), message
    job.expect_replay(1, "--engine", "rr")


@pytest.mark.parametrize("engine, unused, used", [("rr", "ucx", "ofi"), ("calls", "ofi", "ucx")])
def test_mpich_5_leaves_ucx_under_rr_even_behind_a_wrapper(engine, unused, used, tmp_path):
    env = {"MPIR_CVAR_CH4_NETMOD": None, "MPIR_CVAR_DEBUG_SUMMARY": "1"}
    job = record(MPICH5_UCX, 2, ["env", MPICH5_UCX.compile("wildcards.c")], tmp_path, engine=engine, env=env)
    summary = job.output(0).lower()
    assert f"==== {used} " in summary and f"==== {unused} " not in summary, summary


@pytest.mark.parametrize("mpi", [MPICH, OPEN_MPI])
def test_isolation_is_noted_once_and_a_shared_window_ends_the_job(mpi, tmp_path):
    job = record(mpi, 2, [mpi.compile("node_local.c"), "window"], tmp_path, status=None)
    assert job.result.status != 0 and "got memory" not in job.output(0) + job.output(1, may_be_empty=True)
    assert any("MPI_Win_allocate_shared" in line and "--engine calls" in line for line in job.result.messages())
    assert job.output(0).startswith("node of 1")
    assert sum("size 1" in line for line in job.result.messages()) == 1, job.result
