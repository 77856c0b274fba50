"""mpirr debug on the ways where gdb alone would lose its place, or a message has more than one call."""

import re

import pytest

from harness import MPICH, compile_plain, record
from harness.gdb import debug, line_of

SOURCE = "debug/detours.cc"


def at(text):
    return f"detours.cc:{line_of(SOURCE, text)}"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    command = [MPICH.compile(SOURCE, "-fopenmp"), compile_plain("debug/plugin.c", "-shared", "-fPIC")]
    return record(MPICH, 2, command, tmp_path_factory.mktemp("detours"), status=3, env={"MPIRR_RR_COUNTERS": "0"})


@pytest.fixture(params=["rr", "calls"])
def gdb(request, job):
    with debug(job, 1, "--engine", request.param, "--at", "end") as session:
        assert session.line() == line_of(SOURCE, "MPI_Abort")
        yield session


def test_back_over_a_parallel_region_a_dlclose_and_a_read(gdb):
    gdb(f"tbreak {at('// joined')}", "reverse-continue", "reverse-next")
    assert re.search(r"<main.*call .*GOMP_parallel", gdb("x/i $pc"))
    gdb("set breakpoint pending on", "tbreak plugged_in", "reverse-continue")
    assert gdb.number("plugin_calls") == 40
    gdb("watch from_file", "reverse-continue")
    assert gdb.number("from_file") == 0 and at("// reads") in gdb("backtrace")


def test_reverse_finish_returns_to_the_caller_in_a_recursion(gdb):
    gdb(f"tbreak {at('// recurses')} if levels == 2", "reverse-continue")
    for levels in (4, 6):
        gdb("reverse-finish")
        assert gdb.number("levels") == levels


def test_the_sender_of_a_broadcast_and_of_one_of_several_receives(gdb):
    gdb("watch broadcast", "reverse-continue")
    assert "is MPI_Bcast from call 8 of rank 0" in gdb("mpirr sender")
    gdb("delete", "mpirr rank 1")
    assert re.search(r"call 7 completed 2 receives.* 3 \(rank 0, tag 0\), 4 \(rank 0, tag 1\)", gdb("mpirr sender 7"))
    assert gdb.number("tag") == 1
    gdb("mpirr rank 1", "mpirr sender 3")
    assert gdb.number("tag") == 0


def test_a_step_back_from_a_handler_leads_to_the_throw(job):
    with debug(job, 1, "--engine", "calls") as gdb:
        gdb(f"tbreak {at('// catches')}", "continue", "reverse-next")
        assert gdb.line() == line_of(SOURCE, "throw 1")


def test_a_variable_that_was_set_outlasts_a_called_function(job):
    with debug(job, 1, "--engine", "calls") as gdb:
        gdb(f"tbreak {at('// reads')}", "continue", "set var total = 50")
        assert gdb.number("bump()") == 51
        gdb("next")
        assert gdb.number("total") == 55
