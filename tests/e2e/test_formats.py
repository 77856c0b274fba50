"""A recording of each released format, which every later version must open, whole."""

import json

from harness import MPICH, SOURCE, mpirr

FORMAT_1 = SOURCE / "tests/recordings/format-1"


def read(subcommand, *arguments):
    return json.loads(mpirr(subcommand, FORMAT_1, "--json", *arguments).expect(0).stdout)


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
