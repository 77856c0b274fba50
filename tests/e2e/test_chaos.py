"""`record --chaos` makes no correct program fail, and what it has made of a job replays."""

import os
import re

import pytest

from harness import (ALL, DEBIAN, INTEL, MPICH, MPICH5_OFI, MPIRR, OPEN_MPI, compile_plain, mpirr, need_program,
                     need_rr, record, run)
from harness.gdb import debug
from harness.races import RACES, race_line, race_program

# For a longer search, as in MPIRR_TEST_SEEDS=100.
SEEDS = int(os.environ.get("MPIRR_TEST_SEEDS", 1))
NO_COUNTERS = {"MPIRR_RR_COUNTERS": "0"}


@pytest.mark.parametrize("mpi", ALL)
def test_a_correct_program_passes_and_replays(mpi, tmp_path):
    orders = set()
    first = 100 * ALL.index(mpi) * SEEDS
    for seed in range(first, first + (6 if mpi in DEBIAN else 2) * SEEDS):
        (tmp_path / str(seed)).mkdir()
        job = record(mpi, 3, [mpi.compile("chaos/sound.c")], tmp_path / str(seed), engine="calls",
                     options=[f"--chaos={seed}"])
        assert job.json("why")["chaos"]["seed"] == seed
        job.expect_replay(0)
        orders.add(job.output(0).split()[0])
    assert len(orders) > 1


@pytest.mark.parametrize("mpi", [OPEN_MPI, INTEL, MPICH5_OFI])
def test_every_family_of_calls_passes_and_is_rerun(mpi, tmp_path):
    for seed in range(17884, 17884 + SEEDS):
        (tmp_path / str(seed)).mkdir()
        program = mpi.compile("calls/families.c", "-pthread")
        job = record(mpi, 2, [program], tmp_path / str(seed), engine="calls", options=[f"--chaos={seed}"])
        job.expect_replay(1)
        job.rerun().expect(0)


@pytest.mark.parametrize("mpi, engine, seed", [(MPICH, "order", 3), (OPEN_MPI, "order", 4), (MPICH, "rr", 6)])
def test_a_chaotic_job_comes_back_under_the_other_engines(mpi, engine, seed, tmp_path):
    job = record(mpi, 3, [mpi.compile("chaos/sound.c")], tmp_path, engine=engine, options=["--chaos", seed])
    assert f"and --chaos={seed} into" in job.result.stderr
    job.expect_replay(0) if engine == "rr" else job.expect_rerun()


def test_a_send_that_was_overtaken_in_its_pause_is_rerun_so(tmp_path):
    for seed in range(0, 90, 3):  # These make rank 0 the slow one.
        (tmp_path / str(seed)).mkdir()
        job = record(MPICH, 2, [MPICH.compile("chaos/two_senders.c", "-pthread")], tmp_path / str(seed), engine="order",
                     options=[f"--chaos={seed}"])
        if job.output(1).startswith("2 1 "):
            job.expect_rerun()
            return
    pytest.fail("no seed holds up the first send")


def test_without_a_seed_the_ranks_agree_on_one(tmp_path):
    job = record(MPICH, 3, [MPICH.compile("chaos/sound.c")], tmp_path, engine="calls", options=["--chaos"])
    assert int(re.search(r"--chaos=(\d+)", job.result.stderr)[1]) == job.json("why")["chaos"]["seed"]


@pytest.mark.parametrize("options", [["--ranks", "1"], ["--max-size", "64K"]], ids=["some-ranks", "full-journal"])
def test_no_rank_waits_for_one_that_is_not_recorded(options, tmp_path):
    for seed in range(4):
        (tmp_path / str(seed)).mkdir()
        record(MPICH, 3, [MPICH.compile("chaos/sound.c")], tmp_path / str(seed), engine="calls", is_sound=False,
               options=[f"--chaos={seed}", *options])


def test_ranks_that_differ_in_chaos_are_refused(tmp_path):
    program = [MPIRR, "record", "--engine", "calls", "-o", "rec"]
    sound = MPICH.compile("chaos/sound.c")
    result = MPICH.run(1, [*program, "--chaos=1", sound, ":", "-n", 2, *program, sound], cwd=tmp_path)
    assert result.status != 0 and "differ in --chaos" in result.stderr, result
    mpirr("record", "--chaos=wild", "true", cwd=tmp_path).expect_refusal("wild is no seed")


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_correct_threads_pass_and_replay(level, tmp_path):
    need_rr()
    program = compile_plain("chaos/sound_threads.cc", "-fopenmp", "-pthread", level)
    orders = set()
    for seed in range(3 * SEEDS):
        recorded = mpirr("record", "-o", seed, "--engine=rr", f"--chaos={seed}", program, cwd=tmp_path,
                         env=NO_COUNTERS).expect(0)
        assert mpirr("replay", seed, "--engine=rr", cwd=tmp_path).expect(0).stdout == recorded.stdout
        orders.add(recorded.stdout.split()[0])
    assert len(orders) > 1


def record_until_failure(program, tmp_path):
    for seed in range(100):
        (tmp_path / str(seed)).mkdir()
        job = record(MPICH, 1, [program], tmp_path / str(seed), status=None, options=[f"--chaos={seed}"],
                     env=NO_COUNTERS)
        if "not so" in job.result.stderr:
            return job
    pytest.fail("no seed shows the race")


@pytest.mark.parametrize("name, compiler, level", [
    ("lost_count.c", "gcc", "-O2"), ("late_sum.c", "gcc", "-O0"), ("task_list.c", "gcc", "-O0"),
    ("early_flag.cc", "gcc", "-O0"), ("emptied_queue.cc", "gcc", "-O2"),
    pytest.param("late_sum.c", "clang", "-O0", marks=pytest.mark.slow),
    pytest.param("task_list.c", "clang", "-O0", marks=pytest.mark.slow)])
def test_a_race_between_threads_shows_and_replays(name, compiler, level, tmp_path):
    program = race_program(MPICH, name, level)[1] if compiler == "gcc" else tmp_path / "program"
    if compiler == "clang":
        run([MPICH.tool("mpicc"), "-g", "-fopenmp", RACES / name, "-o", program],
            env={"MPICH_CC": need_program("clang")}).expect(0)
    job = record_until_failure(program, tmp_path)
    assert "not so" in job.expect_replay(0, "--engine", "rr", status=134).stderr


def test_the_debugger_shows_no_switch(tmp_path):
    job = record_until_failure(race_program(MPICH, "task_list.c")[1], tmp_path)
    line = int(race_line("task_list.c").split(":")[1])
    with debug(job, 0) as gdb:
        said, values = gdb(f"break {race_line('task_list.c')}"), []
        while "SIGABRT" not in (said := said + gdb("continue")):
            values.append(gdb.number("value"))
            said += gdb("thread apply all backtrace")
        assert sorted(values) == list(range(40))
        for value in values[:-4:-1]:
            said += gdb("reverse-continue")
            assert (gdb.line(), gdb.number("value")) == (line, value)
        said += gdb("delete", f"break task_list.c:{line - 1}", "run", "delete", "watch length", "continue")
        assert "Old value = 0\nNew value = 1\n" in said
        said += gdb("delete", f"tbreak task_list.c:{line - 1}", "continue", "next")
        assert gdb.line() == line
        assert not re.search(r"SIG63|Real-time|signal handler|on_switch", said), said
        gdb.quit()
