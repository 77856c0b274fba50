"""Programs that run natively must run the same under the journal, however odd they are."""

import pytest

from harness import MPICH, OPEN_MPI, record


@pytest.mark.parametrize("mpi, engine", [(MPICH, "calls"), (MPICH, "rr"), (OPEN_MPI, "calls"),
                                         pytest.param(OPEN_MPI, "rr", marks=pytest.mark.slow)])
@pytest.mark.parametrize("env", [{}, {"START_EARLY": "1"}], ids=["asks", "starts"])
def test_a_librarys_constructor_may_call_mpi(mpi, engine, env, tmp_path):
    library = mpi.compile("calls/early_library.c", "-shared", "-fPIC")
    job = record(mpi, 2, [mpi.compile("calls/early.c", library)], tmp_path, engine=engine, env=env)
    functions = [call["function"] for call in job.json("log", "-r", 1)]
    assert functions == ["MPI_Init", *["MPI_Allreduce"] * len(env), "MPI_Wtime", "MPI_Allreduce", "MPI_Finalize"]
    assert not any("shares memory" in message for message in job.result.messages())
    for replayer in {engine, "calls"}:
        assert job.expect_replay(1, "--engine", replayer).messages() == []


def record_odd(mpi, cwd, *arguments, engine="calls", **options):
    return record(mpi, 2, [mpi.compile("calls/odd_memory.c"), *arguments], cwd, engine=engine, **options)


# Open MPI, and MPICH over TCP, themselves read all of a send.
@pytest.mark.parametrize("mpi, engine, case", [
    (MPICH, "calls", "overlong-sends"), (MPICH, "calls", "unmapped-windows"),
    (OPEN_MPI, "calls", "unmapped-windows"), (MPICH, "rr", "unmapped-windows")])
def test_memory_that_the_library_does_not_touch_may_be_unreadable(mpi, engine, case, tmp_path):
    job = record_odd(mpi, tmp_path, case, engine=engine, is_sound=case != "overlong-sends")
    assert "survived" in job.expect_replay(0, "--engine", engine).stdout


@pytest.mark.parametrize("case, what", [("overlong-window", "a window"), ("unmapped-before-wait", "a buffer")])
def test_received_data_that_cannot_be_read_stops_the_replay_and_not_the_job(case, what, tmp_path):
    job = record_odd(MPICH, tmp_path, case)
    assert "survived" in job.output(0)
    assert sum(f"will stop at {what}" in message for message in job.result.messages()) == 1
    assert f"cannot replay {what}" in job.replay(0).expect(125).stderr


def test_the_programs_own_fault_is_still_seen_after_those_of_the_journal(tmp_path):
    job = record_odd(OPEN_MPI, tmp_path, "unmapped-windows", "and-fault", status=None)
    summary = job.json("why")["summary"]
    assert "Rank 0 crashed with SIGSEGV at odd_memory.c" in summary and "mpirr" not in summary


def test_a_fault_inside_mpirr_is_not_given_as_the_programs(tmp_path):
    summary = record_odd(MPICH, tmp_path, "wild-counts", status=None).json("why")["summary"]
    assert "Rank 0 crashed with SIGSEGV inside mpirr, at odd_memory.c" in summary and "not the program's" in summary


def test_the_journal_takes_nothing_from_the_programs_heap(tmp_path):
    native = OPEN_MPI.run(2, [OPEN_MPI.compile("calls/odd_memory.c"), "attachments"], cwd=tmp_path).expect(0).stdout
    job = record_odd(OPEN_MPI, tmp_path, "attachments", options=["--random-addresses"])
    growth = [line for line in job.output(0).splitlines() if "heap" in line]
    assert growth and growth[0] in native.splitlines()
