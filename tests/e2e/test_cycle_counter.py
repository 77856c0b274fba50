"""rdtsc and rdtscp are inputs."""

import re
import shutil

import pytest

from harness import MPICH, compile_plain, need_program, record
from harness.gdb import debug, line_of

SOURCE = "cycles/counter.c"
FIXED_ADDRESS = ["-no-pie", "-fno-pie"]


def record_counter(way, cwd, *flags, ranks=1, engine="calls", **options):
    library = compile_plain("cycles/library.c", "-shared", "-fPIC")
    late = shutil.copy(compile_plain("cycles/library.c", "-shared", "-fPIC", "-Wl,-Bsymbolic"), cwd / "late.so")
    return record(MPICH, ranks, [MPICH.compile(SOURCE, library, *flags), way, late], cwd, engine=engine, **options)


@pytest.mark.parametrize("engine, flags", [("calls", []), ("calls", ["-O2"]), ("calls", FIXED_ADDRESS),
                                           ("rr", [])], ids=["calls", "optimised", "fixed-address", "rr"])
def test_each_reading_is_replayed_and_nothing_else_is_touched(engine, flags, tmp_path):
    job = record_counter("everywhere", tmp_path, *flags, ranks=2, engine=engine)
    assert job.output(0) != job.output(1) and " 7\ndecoys 310f 310f 310f 310f 310f\n" in job.output(1)
    for replayer in {engine, "calls"}:
        assert job.expect_replay(1, "--engine", replayer).messages() == []


def test_valgrind_gets_the_recorded_readings_and_finds_no_fault(tmp_path):
    need_program("valgrind")
    job = record_counter("walk", tmp_path)
    job.expect_replay(0, "--under", "valgrind --log-file=report")
    assert "ERROR SUMMARY: 0 errors" in (tmp_path / "report").read_text()


def test_a_hot_loop_takes_little_room(tmp_path):
    job = record_counter("hot", tmp_path)
    assert (job.recording / "rank-0/journal").stat().st_size < 6_000_000  # Two bytes for each reading.
    assert job.expect_replay(0).messages() == []


def test_the_constructor_of_a_library_that_is_loaded_before_mpi_init_gets_its_reading(tmp_path):
    job = record_counter("plugin", tmp_path)
    assert int(job.output(0).split()[-1]) > 0 and job.expect_replay(0).messages() == []


@pytest.mark.parametrize("way, notices", [("traps", 1), ("detours", 0)])
def test_the_user_is_told_of_many_traps_which_the_textbook_reading_does_not_need(way, notices, tmp_path):
    job = record_counter(way, tmp_path, *FIXED_ADDRESS, ranks=2)
    assert job.result.stderr.count("--no-cycle-counter") == notices


def test_a_trap_kills_neither_a_timers_thread_nor_a_child(tmp_path):
    assert record_counter("deadly", tmp_path).output(0).endswith("child 0\n")


def test_a_death_by_a_trap_is_explained(tmp_path):
    assert "mpirr's own trap" in record_counter("blocked", tmp_path, status=None).result.stderr


def test_an_illegal_instruction_of_the_programs_own_still_ends_it(tmp_path):
    job = record_counter("illegal", tmp_path, status=None)
    assert "SIGILL, as recorded" in job.replay(0).expect(132).stderr


def test_a_divergence_names_what_was_left(tmp_path):
    job = record_counter("doubtful", tmp_path)
    stderr = job.replay(0).expect(125).stderr
    assert re.search(r"counter may read the cycle counter unrecorded at 0x\w+ and 5 more", stderr), stderr


def test_another_build_is_warned_of_what_is_left_in_it(tmp_path):
    job = record_counter("nowhere", tmp_path)
    other = MPICH.compile(SOURCE, compile_plain("cycles/library.c", "-shared", "-fPIC"), "-O2")
    warning, = job.expect_replay(0, "--exe", other).messages()
    assert "may read the cycle counter unrecorded" in warning


def test_it_can_be_turned_off(tmp_path):
    job = record_counter("nowhere", tmp_path, options=["--no-cycle-counter"])
    stderr = job.replay(0).expect(125).stderr
    assert "differs from the recording in line 1" in stderr and "no rdtsc here" not in stderr


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    return record_counter("walk", tmp_path_factory.mktemp("walk"), engine="rr", env={"MPIRR_RR_COUNTERS": "0"})


@pytest.mark.parametrize("engine", ["rr", "calls"])
def test_a_reading_is_one_instruction_in_the_debugger(walk, engine):
    reads, adds = line_of(SOURCE, "// reads"), line_of(SOURCE, "// adds")
    total, trap, late = (int(line.split()[1]) for line in walk.output(0).splitlines()[1:])
    with debug(walk, 0, "--engine", engine) as gdb:
        gdb("tbreak walk", "continue")
        site = int(re.search(r"(0x\w+) <\+\d+>:\s+rdtsc", gdb("disassemble walk"))[1], 16)
        gdb(f"tbreak *{site}", "continue", "stepi")
        assert gdb.number("$pc") == site + 2
        first = gdb.number("$rax")
        gdb("reverse-stepi")
        assert gdb.number("$pc") == site
        gdb("stepi")
        assert gdb.number("$rax") == first

        # This breakpoint lies in the jump.
        gdb(f"break *{site + 2} if round == 30", "continue")
        assert gdb.number("round") == 30
        gdb("delete", f"tbreak counter.c:{adds}", "continue", "next", "next", "next")
        assert (gdb.line(), gdb.number("round")) == (adds, 31)
        gdb("reverse-next")
        assert gdb.line() == reads
        gdb(f"tbreak *{site + 2}", "reverse-continue")
        assert gdb.number("round") == 30

        gdb("tbreak mpirr_take_cycles", "continue")
        assert re.search(rf"walk .*counter.c:{reads}\n.* in main ", gdb("backtrace"))

        gdb("delete", "tbreak *by_trap", "continue", "stepi")
        assert gdb.number("$rax") == trap and gdb.number("(long)$pc - (long)by_trap") == 2
        gdb("reverse-stepi")
        assert "rdtsc" in gdb("x/i $pc")

        # This one is there before the library is searched.
        gdb("set breakpoint pending on", "tbreak dlopen", "continue", "break library.c:2", "continue")
        assert gdb.number("total") % 2**64 == total
        assert f"= {late}\n" in gdb("finish")
        gdb.quit()


@pytest.mark.parametrize("engine", ["calls", pytest.param("rr", marks=pytest.mark.slow)])
def test_a_moved_instruction_is_the_original_in_the_debugger(engine, tmp_path):
    job = record_counter("detour", tmp_path, *FIXED_ADDRESS, engine=engine, env={"MPIRR_RR_COUNTERS": "0"})
    with debug(job, 0) as gdb:
        gdb("tbreak *by_detour", "continue")
        site = int(re.search(r"(0x\w+) <\+\d+>:\s+rdtsc\n.*mov +%eax,-0x4", gdb("disassemble by_detour"))[1], 16)
        gdb(f"break *{site + 2}", "continue", "continue")
        assert gdb.number("$pc") == site + 2
        gdb("stepi")
        assert gdb.number("$pc") == site + 5 and gdb.number("*(int*)($rbp - 4) == $eax") == 1
        gdb("reverse-stepi")
        assert gdb.number("$pc") == site + 2
        gdb("reverse-continue")  # The breakpoint lies in a jump, so this may stop at the rdtsc.
        assert gdb.number("$pc") in (site, site + 2)
        gdb.quit()
