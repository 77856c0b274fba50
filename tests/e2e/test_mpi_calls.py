"""The MPI layer of the call journal: every family of calls, every binding, and what stops a replay."""

import re
import subprocess

import pytest

from harness import (ALL, DEBIAN, INTEL, MPICH, MPICH5_OFI, MPICH5_UCX, OPEN_MPI, OPEN_MPI5, PROGRAMS, need_program,
                     record, unavailable)

FAMILIES = """wildcards probes requests cancel persistent generalized datatypes collectives nonblocking-collectives
    in-place user-operations communicators groups intercommunicators topologies attributes errors active-target
    passive-target files threads dynamic-window finalize-callback""".split()
MPI4_FAMILIES = ["partitioned", "isendrecv", "persistent-collectives"]


def record_calls(mpi, command, cwd, ranks=2, **options):
    return record(mpi, ranks, command, cwd, engine="calls", **options)


def line_of(source, comment):
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(comment))


def results(text):
    return dict(line.split(maxsplit=1) for line in text.splitlines())


@pytest.mark.parametrize("mpi", [mpi for mpi in ALL if mpi != MPICH5_UCX])
def test_every_family_differs_between_runs_and_replays_exactly(mpi, tmp_path):
    program = mpi.compile("calls/families.c", "-pthread")
    job = record_calls(mpi, [program], tmp_path)
    assert not any("will stop" in message for message in job.result.messages())
    for rank in (0, 1):
        assert set(FAMILIES + ([] if mpi == OPEN_MPI else MPI4_FAMILIES)) <= set(results(job.output(rank)))
        # Where addresses are random, the address of the dynamic window is all that may be sent differently.
        messages = job.expect_replay(rank).messages()
        assert all(re.search(r": 1 difference at .*MPI_Sendrecv_replace|: likely reason", line) for line in messages)

    if mpi in (MPICH, INTEL, OPEN_MPI):
        another_run = mpi.run(2, [program], cwd=tmp_path).expect(0).stdout.splitlines()
        assert set(another_run) & set(job.output(0).splitlines()) == set()


@pytest.mark.parametrize("mpi", [MPICH, pytest.param(OPEN_MPI, marks=pytest.mark.slow), INTEL])
def test_every_family_replays_under_rr_too(mpi, tmp_path):
    job = record(mpi, 2, [mpi.compile("calls/families.c", "-pthread")], tmp_path, engine="rr")
    assert "threads" in job.expect_replay(1, "--engine", "rr").stdout


def test_intel_mpi_replays_every_family_after_its_real_startup(tmp_path):
    job = record(INTEL, 2, [INTEL.compile("calls/families.c", "-pthread"), "no-threads"], tmp_path, is_sound=False)
    assert "finalize-callback" in job.expect_replay(1, "--startup").stdout


@pytest.mark.parametrize("mpi", [*DEBIAN, INTEL, OPEN_MPI5])
def test_the_three_fortran_bindings_replay_and_name_their_source_lines(mpi, tmp_path):
    # Intel's mpi_f08 takes buffers only from Intel's compiler.
    sites = {"mpif.h": "MPI_Send", "mpi": "MPI_Allreduce", **({} if mpi == INTEL else {"mpi_f08": "MPI_Allgather"})}
    job = record_calls(mpi, [mpi.compile("calls/bindings.f90"), *(["no-buffers"] if mpi == INTEL else [])], tmp_path,
                       launcher_options=["-usize", "5"] if mpi == MPICH else [])
    assert set(results(job.output(1))) == {*sites, "universe", "handler", "attribute"}
    assert job.expect_replay(1).messages() == []
    calls = job.json("log", "-r", 1)
    for binding, function in sites.items():
        lines = [call["location"]["line"] for call in calls if call["function"] == function]
        assert line_of("calls/bindings.f90", f"! {binding}") in lines
    assert {call["location"]["file"].rpartition("/")[2] for call in calls} == {"bindings.f90"}
    assert len({call["location"]["line"] for call in calls if call["function"] == "MPI_Barrier"}) == 1


@pytest.mark.parametrize("mpi, engine", [(OPEN_MPI, "calls"), (MPICH, "rr")])
def test_a_fortran_error_replays_through_its_backtrace(mpi, engine, tmp_path):
    job = record(mpi, 1, [mpi.compile("calls/bounds.f90", "-fcheck=bounds")], tmp_path, engine=engine, status=None)
    assert "Backtrace" in job.expect_replay(0, "--engine", "calls", status=2).stderr
    assert f"status 2 at bounds.f90:{line_of('calls/bounds.f90', '! fails')}" in job.json("why")["summary"]


@pytest.mark.parametrize("mpi", DEBIAN)
def test_an_error_handler_may_throw(mpi, tmp_path):
    job = record_calls(mpi, [mpi.compile("calls/throwing.cc")], tmp_path)
    assert job.expect_replay(1).stdout.startswith("caught\n")


@pytest.mark.parametrize("mpi", [MPICH, INTEL, MPICH5_OFI, OPEN_MPI5])
def test_a_program_with_only_a_session_replays(mpi, tmp_path):
    job = record_calls(mpi, [mpi.compile("calls/sessions.c")], tmp_path)
    assert job.expect_replay(1).messages() == []


def test_an_mpi4py_task_farm_replays_on_every_rank(tmp_path):
    python = "/usr/bin/python3"
    if subprocess.run([python, "-c", "import mpi4py"], capture_output=True).returncode != 0:
        unavailable("mpi4py is not installed")
    job = record_calls(OPEN_MPI, [python, PROGRAMS / "calls" / "task_farm.py"], tmp_path, ranks=3)
    assert job.output(0).count("from") == 14
    for rank in range(3):
        assert job.expect_replay(rank).messages() == []


@pytest.mark.parametrize("mpi, name", [(MPICH, "NPmpich2"), (OPEN_MPI, "NPopenmpi")])
def test_netpipe_replays_on_every_rank(mpi, name, tmp_path):
    job = record_calls(mpi, [need_program(name), "-n", 3, "-p", 0, "-u", 65536], tmp_path)
    job.expect_replay(1)
    timings = re.findall(r".*Mbps.*", job.expect_replay(0).stderr)
    assert len(timings) > 20 and all(timing in job.result.stderr for timing in timings)


@pytest.mark.parametrize("name, options", [("IMB-MPI1", []), ("IMB-NBC", ["-iter_policy", "off"]), ("IMB-RMA", [])])
def test_intels_benchmarks_replay_on_every_rank(name, options, tmp_path):
    job = record_calls(INTEL, [INTEL.tool(name), "-iter", 2, "-msglog", "12:12", *options], tmp_path)
    assert job.expect_replay(0).stdout.count("# Benchmarking") > 10
    assert job.verify("-r", 1)[0].startswith("rank 1 ")  # It prints nothing.


@pytest.fixture(scope="module")
def exchange(tmp_path_factory):
    return record_calls(MPICH, [MPICH.compile("calls/departures.c")], tmp_path_factory.mktemp("exchange"))


SEND = "MPI_Send(dest=1, tag=0, bytes=4, comm=world)"
SPLIT = "MPI_Comm_split(comm=world)"


@pytest.mark.parametrize("change, place, expected, found", [
    (2, "another call", SEND, "MPI_Barrier(comm=world)"),
    (3, "the send", SEND, SEND.replace("bytes=4", "bytes=8")),
    (4, "the send", SEND, SEND.replace("dest=1", "dest=0")),
    (5, "the send", SEND, SEND.replace("tag=0", "tag=1")),
    (6, "the split", SPLIT, f"{SPLIT} with other arguments"),
], ids=["function", "size", "peer", "tag", "colour"])
def test_a_differing_call_stops_the_replay(exchange, change, place, expected, found):
    number = next(call["number"] for call in exchange.json("log", "-r", 0) if call["call"] == expected)
    replay = exchange.replay(0, "--exe", MPICH.compile("calls/departures.c", f"-DCHANGE={change}")).expect(125)
    assert replay.stdout == ""
    for text in (f"call {number}", f"departures.c:{line_of('calls/departures.c', place)}",
                 f"expected {expected}, found {found}"):
        assert text in replay.stderr, repr(replay)


def test_differing_sent_data_warns_once(exchange):
    replay = exchange.expect_replay(0, "--exe", MPICH.compile("calls/departures.c", "-DCHANGE=1"))
    assert replay.stderr.count("the data that the rank sends differs") == 1


@pytest.mark.parametrize("mpi, action, what", [
    (MPICH, "share", "MPI_Win_allocate_shared"),
    (OPEN_MPI, "tool", "MPI_T_cvar_get_num"),
    (OPEN_MPI, "spawn", "MPI_Comm_spawn"),
    (MPICH, "device", "a buffer in device memory that is neither"),
])
def test_what_cannot_be_replayed_runs_is_noted_once_and_stops_the_replay(mpi, action, what, tmp_path):
    env = {"MPIRR_SHARED_WINDOWS": 0}
    if action == "device":
        # Memory that the CPU cannot read, in a process that holds a library with the name of Level Zero's.
        env["LD_PRELOAD"] = tmp_path / "libze_loader.so.1"
        subprocess.run(["gcc", "-shared", "-xc", "/dev/null", "-o", env["LD_PRELOAD"]], check=True)
    job = record_calls(mpi, [mpi.compile("calls/departures.c"), action], tmp_path, env=env, options=["--ranks", 0])
    assert job.output(0).endswith("after\n")
    assert sum(what in message for message in job.result.messages()) == 1
    replay = job.replay(0).expect(125)
    assert f"cannot replay {what}" in replay.stderr
    assert replay.stdout == job.output(0).removesuffix("after\n")


@pytest.mark.parametrize("mpi", [*DEBIAN, MPICH5_OFI])
def test_a_rank_that_aborts_in_its_error_handler_replays_into_it(mpi, tmp_path):
    job = record_calls(mpi, [mpi.compile("calls/departures.c"), "abort-in-handler"], tmp_path, status=9)
    assert "error" in results(job.expect_replay(0, status=9).stdout)


def test_a_preloaded_profiling_tool_still_sees_the_calls(tmp_path):
    tool = MPICH.compile("calls/profiling_tool.c", "-shared", "-fPIC")
    job = record_calls(MPICH, [MPICH.compile("calls/departures.c")], tmp_path, env={"LD_PRELOAD": tool})
    assert job.result.stderr.count("the tool saw MPI_Send") == 1
    assert [call["function"] for call in job.json("log", "-r", 0)].count("MPI_Send") == 1
    job.expect_replay(0)


def test_failed_polls_take_no_room(exchange, tmp_path):
    job = record_calls(MPICH, [MPICH.compile("calls/departures.c"), "poll"], tmp_path)
    sizes = [(each.recording / "rank-0" / "journal").stat().st_size for each in (job, exchange)]
    assert sizes[0] < sizes[1] + 2000
    job.expect_replay(0)


@pytest.mark.parametrize("mpi", DEBIAN)
def test_isolated_ranks_are_told_of_their_lone_node_and_refuse_to_share_memory(mpi, tmp_path):
    program = mpi.compile("calls/departures.c")
    job = record(mpi, 2, [program, "share-on-node", "share"], tmp_path, options=["--ranks", 0], status=None)
    assert job.result.status != 0
    assert "after" not in job.output(0, may_be_empty=True) + job.output(1, may_be_empty=True)
    assert 1 <= job.result.stderr.count("communicators of size 1") <= 2
    assert "MPI_Win_allocate_shared asks for memory that ranks share" in job.result.stderr
