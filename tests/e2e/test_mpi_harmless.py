"""Programs that run natively must run the same under the journal, however odd they are."""

import pytest

from harness import DEBIAN, record


@pytest.mark.parametrize("mpi, engine", [(mpi, engine) for mpi in DEBIAN for engine in ("calls", "rr")])
@pytest.mark.parametrize("env", [{}, {"START_EARLY": "1"}], ids=["asks", "starts"])
def test_a_librarys_constructor_may_call_mpi(mpi, engine, env, tmp_path):
    library = mpi.compile("calls/early_library.c", "-shared", "-fPIC")
    job = record(mpi, 2, [mpi.compile("calls/early.c", library)], tmp_path, engine=engine, env=env)
    functions = [call["function"] for call in job.json("log", "-r", 1)]
    assert functions == ["MPI_Init", *["MPI_Allreduce"] * len(env), "MPI_Wtime", "MPI_Allreduce", "MPI_Finalize"]
    assert not any("shares memory" in message for message in job.result.messages())
    for replayer in {engine, "calls"}:
        assert job.expect_replay(1, "--engine", replayer).messages() == []
