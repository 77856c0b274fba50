"""mpirr debug, backwards. The recordings are made without counters, so that it is mpirr that goes back and not rr."""

import functools
import random
import re
import signal

import pytest

from harness import MPICH, SOURCE, record
from harness.gdb import debug, line_of

ENGINES = pytest.mark.parametrize("engine", ["rr", "calls"])
EXAMPLE = SOURCE / "examples" / "bad_index.c"
WALK = "debug/walk.c"
OBSTACLES = "debug/obstacles.c"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    @functools.cache
    def job(source, ranks, *arguments, status=0):
        return record(MPICH, ranks, [MPICH.compile(source), *arguments], tmp_path_factory.mktemp("back"), status=status,
                      env={"MPIRR_RR_COUNTERS": "0"})
    return job


@pytest.fixture
def obstacle(recorded):
    """gdb at the end of one obstacle, and the rank's recorded pid."""
    opened = []

    def start(name, engine):
        job = recorded(OBSTACLES, 1, name)
        opened.append(gdb := debug(job, 0, "--engine", engine))
        assert "done ()" in gdb("tbreak done", "continue")
        return gdb, int(job.output(0).split()[1])
    yield start
    for gdb in opened:
        gdb.kill_all()


def at(text):
    return f"obstacles.c:{line_of(OBSTACLES, text)}"


@ENGINES
def test_from_a_crash_back_to_the_send_on_another_rank(recorded, engine):
    job = recorded(EXAMPLE, 2, status=None)
    bad_round = int(job.output(0).split()[-1])
    with debug(job, 1, "--engine", engine, "--at", "end") as gdb:
        assert "at its SIGSEGV" in gdb.greeting and gdb.line() == line_of(EXAMPLE, "*state.pointer +=")
        assert "Hardware watchpoint" in gdb("watch -l state.pointer")
        gdb("reverse-continue")
        assert gdb.line() == line_of(EXAMPLE, "state.slots[index] = result")
        assert (gdb.number("round"), gdb.number("index"), gdb.number("state.pointer == &total")) == (bad_round, 8, 1)

        assert "rank 0, in call" in gdb("mpirr sender")
        assert re.findall(r"(?m)^#\d+ +(?:\S+ in )?(\S+)", gdb("backtrace")) == ["MPI_Send", "produce", "main"]
        assert (gdb.number("round"), gdb.number("index")) == (bad_round, 8)
        gdb("watch -l index", "reverse-continue")
        assert gdb.line() == line_of(EXAMPLE, "index = SLOTS;")
        assert "has received no message" in gdb("mpirr sender")

        gdb("mpirr rank 1")
        assert gdb.number("round") == bad_round
        gdb("reverse-continue")
        assert gdb.line() == line_of(EXAMPLE, "state.pointer = &total")
        assert re.search(r"(?s) history.*in _start \(\)", gdb("reverse-continue"))
        gdb.quit()


def observe(gdb):
    """Where gdb is, how deep, and the variables there."""
    text = gdb("output $pc", "echo |", "output value", "echo |", "backtrace")
    pc, value, frames = text.split("|")
    return pc, frames.count("\n"), value, frames


@ENGINES
def test_a_walk_back_finds_what_the_walk_forward_saw(recorded, engine):
    choices = random.Random(6)
    with debug(recorded(WALK, 2), 1, "--engine", engine) as gdb:
        gdb("skip function churn", f"tbreak {line_of(WALK, '// first')}", "continue")
        seen = [observe(gdb)]
        while f"walk.c:{line_of(WALK, '// last')}\n" not in seen[-1][3]:
            gdb("step")
            seen.append(observe(gdb))
        assert len(set(seen)) == len(seen) > 90

        mixing = f"walk.c:{line_of(WALK, '// mixing')}"
        index, compared = len(seen) - 1, 0
        while index > 20:
            command = "reverse-" + choices.choices(["step", "next", "finish", "continue"], [9, 9, 1, 1])[0]
            depth = seen[index][1]
            if command == "reverse-continue":
                gdb(f"tbreak {mixing}")
                wanted = [earlier for earlier in range(index) if mixing + "\n" in seen[earlier][3]]
            elif command == "reverse-finish" and depth > 1:
                wanted = [earlier for earlier in range(index) if seen[earlier][1] < depth]
            else:
                command = command.replace("finish", "next")
                wanted = [earlier for earlier in range(index) if "step" in command or seen[earlier][1] <= depth]
            gdb(command)
            # gdb also stops in the middle of a line that made a call. From there, gdb 16 passes the start of that line.
            while (found := observe(gdb)) not in seen:
                assert "walk.c" in found[3], found
                gdb("reverse-step" if command == "reverse-step" else "reverse-nexti")
            assert found == seen[wanted[-1]], f"{command} from {seen[index]}"
            index, compared = wanted[-1], compared + 1
        assert compared > 15
        gdb.quit()


@ENGINES
def test_rounds_of_a_loop_are_told_apart(obstacle, engine):
    gdb, pid = obstacle("loops", engine)
    gdb("break count")
    for before in (2, 1, 0):
        gdb("reverse-continue")
        assert gdb.number("counter") == before
    assert "Old value" in (said := gdb("delete", "watch total", "reverse-continue")), said
    assert (gdb.number("i"), gdb.number("total")) == (49999, 49999 * pid)
    gdb("delete", f"break {at('// in the loop')} if i % 1000 == 970", "reverse-continue")
    assert (gdb.number("i"), gdb.number("total")) == (49970, 49970 * pid)
    gdb("reverse-next", "reverse-next")
    assert (gdb.number("i"), gdb.number("total")) == (49969, 49969 * pid)
    gdb("continue")
    assert (gdb.number("i"), gdb.number("total")) == (49970, 49970 * pid)


@ENGINES
def test_back_from_a_crash_late_in_a_loop(recorded, engine):
    with debug(recorded(OBSTACLES, 1, "overrun", status=None), 0, "--engine", engine, "--at", "end") as gdb:
        crash = gdb.line()
        gdb("reverse-next")
        if gdb.line() == crash:  # gdb 13 stops at the start of the line that it was in, and gdb 16 does not.
            gdb("reverse-next")
        assert (gdb.line(), gdb.number("counter")) == (line_of(OBSTACLES, "// before the crash"), 20000)
        gdb.quit()


@ENGINES
def test_a_long_search_shows_progress_and_can_be_given_up(obstacle, engine):
    gdb, pid = obstacle("long-loops", engine)
    gdb(f"break {at('// in the loop')} if i < 0")
    gdb.begin("reverse-continue")
    gdb.wait_for("Ctrl-C gives up")
    gdb.process.send_signal(signal.SIGINT)
    assert "not moved: interrupted" in gdb.reply()
    assert "done ()" in gdb("frame") and gdb.number("total") == 5000000 * pid
    gdb("delete", "break count", "reverse-continue")
    assert gdb.number("counter") == 2


@ENGINES
def test_back_through_a_longjmp_and_a_string_instruction(obstacle, engine):
    gdb, _ = obstacle("jumps", engine)
    gdb(f"tbreak {at('// landed')}", "reverse-continue", "reverse-stepi 8")
    assert "libc.so" in gdb("frame")
    assert "Old value = 7 '\\a'\nNew value = 0 " in gdb("watch -l buffer[40000]", "reverse-continue")
    assert gdb.line() == line_of(OBSTACLES, "// fills") and gdb.number("buffer[0]") == 0
    assert "Old value = 0 '\\000'\nNew value = 7 " in gdb("continue")


@ENGINES
def test_a_function_that_gdb_calls_leaves_no_trace(obstacle, engine):
    gdb, pid = obstacle("jumps", engine)
    assert gdb.number("twice(pid) + own") == 2 * pid + 5
    gdb("call count()", "print $_siginfo.si_signo", "finish")
    assert gdb.number("counter") == 1
    gdb("watch counter", "reverse-continue")
    assert gdb.line() == line_of(OBSTACLES, "// landed")


def test_a_changed_variable_has_no_past(obstacle):
    gdb, _ = obstacle("jumps", "calls")
    gdb("set var counter = 9", "finish")
    assert "changed by hand" in gdb("reverse-next") and gdb.number("counter") == 9
    gdb("mpirr goto end")
    assert gdb.number("counter") == 1


def test_a_fork_finds_its_files_as_they_were(obstacle):
    gdb, pid = obstacle("files", "calls")
    gdb(f"break {at('// adds')}", "reverse-continue", "reverse-continue", "reverse-continue")
    assert gdb.number("number") == 2 * pid
    gdb("continue")
    assert gdb.number("number") == 3 * pid


@ENGINES
def test_back_in_a_program_with_threads(obstacle, engine):
    gdb, pid = obstacle("threads", engine)
    gdb("watch counter", "reverse-continue")
    assert (gdb.line(), gdb.number("counter")) == (line_of(OBSTACLES, "// joined"), 100)
    said = gdb("reverse-continue")
    if engine == "rr":
        assert (gdb.line(), gdb.number("counter")) == (line_of(OBSTACLES, "// in the thread"), 0)
    else:
        assert "does not repeat the order of threads" in said and gdb.number("counter") == 100
    assert f"New value = {100 + pid}\n" in gdb("continue", *["continue"] * (engine == "rr"))


def test_racing_threads_are_refused_and_the_session_lives_on(obstacle):
    gdb, _ = obstacle("race", "calls")
    total = gdb.number("total")
    assert "variables differ from run to run" in gdb(f"break {at('// joined')}", "reverse-continue")
    assert "done ()" in gdb("frame") and gdb.number("total") == total
    assert "as recorded" in gdb("continue")
