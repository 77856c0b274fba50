"""Calls that fail, libraries at their limits, and data that arrives in another call than its own."""

import pytest

from harness import DEBIAN, INTEL, MPICH, OPEN_MPI, OPEN_MPI5, record
from harness.source_marks import marked_line


def record_case(mpi, source, case, cwd, *flags, **options):
    return record(mpi, 2, [mpi.compile(f"calls/{source}", *flags), case], cwd, engine="calls", **options)


# MPICH 5.0 hangs in MPI_Finalize after these errors, with or without mpirr.
@pytest.mark.parametrize("mpi", [*DEBIAN, INTEL, OPEN_MPI5])
def test_a_call_that_fails_leaves_the_same_outputs_in_a_replay(mpi, tmp_path):
    job = record_case(mpi, "errors.c", "outputs", tmp_path, is_sound=False)
    assert not any("will stop" in message for message in job.result.messages())
    if mpi == MPICH:
        assert {"dup 1 1", "null 1", "type 1"} < set(job.output(1).splitlines())
        assert "request 1 1" in job.output(1) and "broadcast 1" in job.output(1)
    for rank in (0, 1):
        assert job.expect_replay(rank).messages() == []


@pytest.mark.parametrize("mpi", DEBIAN)
@pytest.mark.parametrize("case, mark, function", [
    ("poll", "poll", "MPI_Testany"), ("long-poll", "poll", "MPI_Testany"), ("local", "local", "MPI_Cart_coords"),
    ("unjournalled", "unjournalled", "MPI_Type_vector")])
def test_a_fatal_error_is_placed_in_its_call_and_the_replay_ends_there(mpi, case, mark, function, tmp_path):
    job = record_case(mpi, "errors.c", case, tmp_path, status=None)
    place = marked_line("calls/errors.c", mark)
    why = job.json("why")
    assert (why["cause"], why["culprits"]) == ("abort", [0])
    assert f"MPI error in {function} at {place}" in why["summary"]
    assert job.json("log", "-r", 0)[-1]["function"] == function

    replay = job.replay(0)
    assert replay.stdout == job.output(0) and "salt" in replay.stdout
    assert replay.status != 125 and "never returned" in replay.stderr and place in replay.stderr, repr(replay)


@pytest.mark.parametrize("mpi", DEBIAN)
def test_the_programs_handler_of_an_unjournalled_call_runs_again(mpi, tmp_path):
    job = record_case(mpi, "errors.c", "handled", tmp_path, status=None)
    assert "handler" in job.expect_replay(0, status=7).stdout


def test_a_fault_in_an_unjournalled_call_happens_again(tmp_path):
    job = record_case(MPICH, "errors.c", "fault", tmp_path, status=None)
    assert f"SIGSEGV in MPI_Pack at {marked_line('calls/errors.c', 'fault')}" in job.json("why")["summary"]
    assert "as recorded" in job.expect_replay(0, status=139).stderr


@pytest.mark.parametrize("mpi", DEBIAN)
def test_a_program_that_uses_up_the_librarys_handles_replays(mpi, tmp_path):
    job = record_case(mpi, "limits.c", "leak", tmp_path, is_sound=False)
    assert f"communicators {2046 if mpi == MPICH else 3000}" in job.output(0)
    assert job.expect_replay(0).messages() == []


@pytest.mark.parametrize("mpi", [*DEBIAN, INTEL, OPEN_MPI5])
@pytest.mark.parametrize("case", ["empty-groups", "freed-receives", "padding"])
def test_rare_but_correct_calls_replay(mpi, case, tmp_path):
    job = record_case(mpi, "limits.c", case, tmp_path, env={"UCX_LOG_LEVEL": "error"})  # It warns of freed receives.
    assert not any("will stop" in message for message in job.result.messages())
    assert job.expect_replay(1).messages() == []
    assert job.json("why")["unreceived"] == []


def test_the_value_of_a_long_double_counts_though_its_padding_does_not(tmp_path):
    job = record_case(OPEN_MPI, "limits.c", "padding", tmp_path)
    messages = job.expect_replay(0, "--exe", OPEN_MPI.compile("calls/limits.c", "-DCHANGE=1")).messages()
    assert any("MPI_Sendrecv" in message and "sends differs" in message for message in messages)


@pytest.mark.parametrize("mpi", [MPICH, INTEL])
@pytest.mark.parametrize("case", ["window", "fetch"])
def test_a_thread_waits_for_the_data_that_another_threads_call_brought(mpi, case, tmp_path):
    job = record_case(mpi, "turns.c", case, tmp_path, "-pthread")
    assert job.expect_replay(0).messages() == []


@pytest.mark.slow
def test_threads_that_cannot_keep_their_order_are_said_to(tmp_path):
    job = record_case(MPICH, "turns.c", "window", tmp_path, "-pthread")
    replay = job.replay(0, "--exe", MPICH.compile("calls/turns.c", "-pthread", "-DBLOCKS_HELPER=1")).expect(0)
    assert "turns" in replay.stdout and replay.stderr.count("in another order than recorded") == 1
