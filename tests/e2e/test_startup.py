"""replay --startup: the real MPI library against the recorded PMI exchange."""

import pytest

from harness import INTEL, MPICH, MPIRR, OPEN_MPI, Job, Running, need_rr, record, wait_until

SOCKETS = {"I_MPI_FABRICS": "ofi", "I_MPI_SHM": "off", "FI_PROVIDER": "sockets"}


@pytest.mark.parametrize("program", ["hello.cc", "wildcards.c"])
def test_intel_mpi_gets_through_init_and_the_journal_carries_it_on(program, tmp_path):
    job = record(INTEL, 2, [INTEL.compile(program)], tmp_path, env=SOCKETS)
    replay = job.expect_replay(1, "--startup")
    assert "rank 1 of 2" in replay.stdout and "served cmd=barrier_in -> cmd=barrier_out" in replay.stderr


def test_mpich_stops_where_it_needs_a_peer_and_calls_none(tmp_path):
    job = record(MPICH, 2, [MPICH.compile("hello.cc")], tmp_path)
    trace = ["strace", "-f", "-qq", "-e", "trace=connect", "-o", tmp_path / "connects"]
    with Running([*trace, MPIRR, "replay", job.recording, "-r", 1, "--startup"]) as running:
        replay = running.finish().expect(0)
    assert "served cmd=barrier_in" in replay.stderr and "peer" in replay.messages()[-1], replay
    assert replay.stdout == "" and "AF_INET" not in (tmp_path / "connects").read_text()


def test_a_library_that_spins_for_its_neighbour_is_stopped(tmp_path):
    job = record(INTEL, 2, [INTEL.compile("hello.cc")], tmp_path, engine="calls")
    assert "so waits for a peer" in job.replay(0, "--startup").expect(0).messages()[-1]


def test_a_request_that_departs_from_the_record_is_reported(tmp_path):
    job = record(MPICH, 2, [MPICH.compile("hello.cc")], tmp_path)
    replay = job.replay(1, "--startup", "--under", "env MPIR_CVAR_NOLOCAL=1").expect(125)
    assert "expected 'cmd=get kvsname=" in replay.stderr, replay
    assert "PMI_process_mapping', found 'cmd=" in replay.stderr, replay


def test_a_job_that_hung_in_startup_names_the_unanswered_request(tmp_path):
    need_rr()
    recorder = [MPIRR, "record", "-o", "rec"]
    command = [*MPICH.launcher(1), *recorder, MPICH.compile("hello.cc"), ":", "-n", "1", *recorder, "sleep", "1000"]
    with Running(command, env=MPICH.env, cwd=tmp_path) as running:
        transcript = tmp_path / "rec/rank-0/pmi"
        wait_until(lambda: transcript.exists() and "cmd=barrier_in" in transcript.read_text(), "the barrier")
        running.process.terminate()
        job = Job(MPICH, tmp_path, running.finish())
        running.expect_no_survivors()
    assert "'cmd=barrier_in', was never answered" in job.replay(0, "--startup").expect(0).stderr
    job.replay(1, "--startup").expect_refusal("never spoke PMI")


def test_pmix_is_refused(tmp_path):
    job = record(OPEN_MPI, 2, [OPEN_MPI.compile("hello.cc")], tmp_path, engine="calls")
    job.replay(1, "--startup").expect_refusal("PMIx")
    job.replay(1, "--startup", "--engine", "rr").expect_refusal("--engine rr")
