"""A recording of each released format, which every later version must open, whole."""

import json
import subprocess

import pytest

from harness import MPICH, OPEN_MPI, SOURCE, Job, mpirr

RECORDINGS = SOURCE / "tests/recordings"
FORMAT_1 = RECORDINGS / "format-1"


def read(subcommand, *arguments, recording=FORMAT_1):
    return json.loads(mpirr(subcommand, recording, "--json", *arguments).expect(0).stdout)


def unpack(name, directory):
    recording = directory / "rec"
    recording.mkdir()
    subprocess.run(["tar", "-xf", RECORDINGS / f"{name}.tar.xz", "-C", recording], check=True)
    return recording


def test_format_1_is_read():
    assert [(rank["ended_by"], rank["replays"]) for rank in read("info")["ranks"]] == [
        ("timeout", ["calls", "startup"])] * 2
    why = read("why")
    assert (why["cause"], why["culprits"]) == ("deadlock", [0, 1]) and why["stacks"]
    calls = read("log", "-r", 0)
    assert [call["function"].removeprefix("MPI_") for call in calls] == [
        "Init", "Comm_rank", "Comm_dup", "Irecv", "Send", "Test", "Allreduce", "Recv"]
    assert [call["finished"] for call in calls] == [True] * 7 + [False]
    assert read("log", "-r", 1, "--pmi")[0]["message"].startswith("cmd=init")


def test_format_1_replays():
    program = MPICH.compile(FORMAT_1 / "program.c")
    for rank, pid, peer in ((0, 17230, 17229), (1, 17229, 17230)):
        replay = mpirr("replay", FORMAT_1, "-r", rank, "--exe", program).expect(137)
        assert replay.stdout == f"rank {rank}: pid {pid}, peer {peer}, sum 34459, time 1798191966\n"


# Made on MPICH 4.0.2 and Open MPI 4.1.4; format 1 by commit a5a0339. `calls` has each rank's count.
@pytest.mark.parametrize("name, mpi, source, status, cause, calls", [
    ("format-1-mpich-calls", MPICH, "recordings/calls.c", 0, "ok", [8931, 697]),
    ("format-1-openmpi-calls", OPEN_MPI, "recordings/calls.c", 0, "ok", [3802, 514]),
    ("format-1-mpich-sessions", MPICH, "programs/calls/sessions.c", 0, "ok", [28, 28]),
    ("format-1-mpich-inputs", MPICH, "recordings/inputs.cc", 139, "signal", [1306]),
    ("format-1-openmpi-inputs", OPEN_MPI, "recordings/inputs.cc", 7, "abort", [1307]),
    ("format-2-mpich-calls", MPICH, "recordings/calls.c", 0, "ok", [684, 904]),
    ("format-2-openmpi-calls", OPEN_MPI, "recordings/calls.c", 0, "ok", [523, 505]),
    ("format-2-mpich-inputs", MPICH, "recordings/inputs.cc", 139, "signal", [1306]),
    ("format-2-mpich-timing", MPICH, "recordings/timing.c", 0, "ok", [295644, 417706]),
])
def test_each_format_gives_back_every_call_and_input(name, mpi, source, status, cause, calls, tmp_path):
    recording = unpack(name, tmp_path)
    assert read("why", recording=recording)["cause"] == cause
    mpirr("timeline", recording, "-o", tmp_path / "timeline.json").expect(0)
    assert len(json.loads((tmp_path / "timeline.json").read_text())["traceEvents"]) > len(calls)

    program = mpi.compile(SOURCE / "tests" / source, "-pthread", "-Wno-unused-function")  # With Open MPI 5.
    for rank, count in enumerate(calls):
        assert sum(call.get("repeats", 1) for call in read("log", "-r", rank, recording=recording)) == count
        replay = mpirr("replay", recording, "-r", rank, "--exe", program).expect(status)
        assert replay.stdout and replay.stdout == (recording / f"rank-{rank}/stdout").read_text()
        # The address of the dynamic window is all that is sent differently.
        assert all("MPI_Sendrecv_replace" in message for message in replay.messages() if "differ" in message)


def test_an_order_recording_of_format_2_is_rerun(tmp_path):
    recording = unpack("format-2-mpich-order", tmp_path)
    job = Job(MPICH, tmp_path)
    job.rerun("--exe", MPICH.compile("outgrow.c")).expect(0)
    for rank in (0, 1):
        assert job.rerun_output(rank).endswith("done\n")
        assert job.rerun_output(rank) == (recording / f"rank-{rank}/stdout").read_text()


def test_the_last_calls_of_a_full_journal_of_format_2_are_read(tmp_path):
    recording = unpack("format-2-mpich-full", tmp_path)
    why = read("why", recording=recording)
    assert (why["cause"], why["culprits"]) == ("abort", [1])
    calls = read("log", "-r", 1, recording=recording)
    assert (len(calls), calls[-1]["function"]) == (645, "MPI_Abort")
