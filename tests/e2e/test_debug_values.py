"""mpirr debug shows no value that the run did not have, or says that it may."""

import os
import random
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import MPICH, OPEN_MPI, Job, compile_plain, record, start_recording, wait_until
from harness.gdb import debug, line_of

WITHOUT_COUNTERS = {"MPIRR_RR_COUNTERS": "0"}
DEPARTURES = "debug/departures.c"


def at(source, text):
    return f"{Path(source).name}:{line_of(source, text)}"


def test_all_that_a_fork_shares_goes_back_too(tmp_path):
    job = record(MPICH, 1, [MPICH.compile("debug/shared.c")], tmp_path, engine="calls", status=None)
    counts = "rounds, anonymous, mapped, window, segment, nameless, piped, events, files, renamed"
    with debug(job, 0, "--at", "end") as gdb:
        assert "at its SIGABRT" in gdb.greeting and "mpirr: warning" not in gdb.greeting
        gdb("break counted")
        for command, wanted in [*(("reverse-continue", n) for n in (12, 11, 10, 9)), ("continue", 10),
                                ("mpirr goto 6", 3), ("continue", 4), ("continue", 5), ("reverse-continue", 4)]:
            gdb(command)
            if "goto" in command:
                gdb("reverse-continue")
            assert gdb(f"output {{{counts}}}", "echo") == "{" + ", ".join([str(wanted)] * 10) + "}", command
        gdb.quit()


@pytest.mark.parametrize("large_size", [0, 64 << 20], ids=["copied", "too-much-to-copy"])
def test_a_search_that_is_given_up_leaves_the_files_as_they_were(large_size, tmp_path):
    source = "debug/many_files.c"
    numbers = random.sample(range(256), 100)
    (tmp_path / "numbers").write_bytes(bytes(numbers))
    job = record(MPICH, 1, [MPICH.compile(source), large_size], tmp_path, engine="calls")
    with debug(job, 0) as gdb:
        gdb(f"tbreak {at(source, '// adds')} if number == {numbers[60]}", "continue")
        assert gdb.number("sum") == sum(numbers[:60])
        gdb(f"break {at(source, '// spins')} if round < 0")
        gdb.begin("reverse-continue")
        gdb.wait_for("Ctrl-C gives up")
        gdb.process.send_signal(signal.SIGINT)
        assert "not moved: interrupted" in gdb.reply()
        assert gdb.number("sum") == sum(numbers[:60])
        assert f"sum {sum(numbers)}\n" in gdb("delete", "continue")
        gdb.quit()


def record_departure(way, directory):
    (directory / "while-recording").mkdir()
    job = record(MPICH, 1, [MPICH.compile(DEPARTURES), way], directory, engine="calls", status=None)
    (directory / "while-recording").rmdir()
    return job


def test_a_replay_that_has_differed_says_so_from_there_on(tmp_path):
    warning = "warning: the replay has differed from the recording since call 3"
    with debug(record_departure("data", tmp_path), 0, "--at", "end") as gdb:
        assert gdb.greeting.count(warning) == 1 and "MPI_Allreduce" in gdb.greeting
        assert "did not die" not in gdb.greeting
        assert "mpirr: warning" not in gdb("mpirr goto 2", "mpirr where")
        assert gdb(f"tbreak {at(DEPARTURES, '// after the sum')}", "continue").count(warning) == 1
        assert "mpirr: warning" not in gdb("next")
        assert "(gdb rank 0 call 2) " in gdb.stdout and "(gdb rank 0 call 4, differs) " in gdb.stdout
        assert gdb("mpirr goto 2", "mpirr goto 4").count(warning) == 1
        gdb.quit()


@pytest.mark.parametrize("way, warning", [
    ("fault", f"did not die of a SIGSEGV here, but in assemble at {at(DEPARTURES, '// recorded fault')}"),
    ("abort", f"did not die of a SIGABRT here, but in main at {at(DEPARTURES, '// recorded abort')}"),
    ("no-crash", "did not die of a SIGABRT here; it ended with exit 0"),
    ("sooner", "did not die of a SIGABRT here; it went on to call 5")], ids=["fault", "abort", "no-crash", "sooner"])
def test_a_crash_at_another_place_is_not_passed_off_as_the_recorded(way, warning, tmp_path):
    with debug(record_departure(way, tmp_path), 0) as gdb:
        assert warning in gdb("continue")
        assert "mpirr: warning" not in gdb("mpirr goto 2")
        assert ("but rank 0 ended with exit 0" if way == "no-crash" else warning) in gdb("mpirr goto end")
        gdb.quit()


@pytest.mark.parametrize("way", ["same-line", "overflow"])
def test_a_crash_that_verify_accepts_gets_no_warning(way, tmp_path):
    job = record_departure(way, tmp_path)
    assert job.verify() == ["rank 0 matches: calls, SIGSEGV"]
    with debug(job, 0, "--at", "end") as gdb:
        assert "at its SIGSEGV" in gdb.greeting and "did not die" not in gdb.greeting
        gdb.quit()


def test_the_recorded_crash_gets_no_warning_when_its_handler_raises_it_again(tmp_path):
    with debug(record_departure("handled", tmp_path), 0, "--at", "end") as gdb:
        assert "at its SIGSEGV" in gdb.greeting
        assert "received signal SIGSEGV" in gdb("continue") and "raise_again" in gdb("backtrace")
        assert "did not die" not in gdb.stdout
        assert "gdb has deleted watchpoint 1" in gdb("frame function main", "watch sum", "mpirr goto start")
        gdb.quit()


@pytest.mark.parametrize("mpi, engine", [(MPICH, "calls"), pytest.param(OPEN_MPI, "rr", marks=pytest.mark.slow)])
def test_watchpoints_in_fortran(mpi, engine, tmp_path):
    source = "debug/halo.f90"
    job = record(mpi, 2, [mpi.compile(source)], tmp_path, engine=engine, env=WITHOUT_COUNTERS)
    with debug(job, 0, "--engine", engine) as gdb:
        gdb(f"tbreak {at(source, '! ages')} if step == 10", "continue")
        assert "Hardware watchpoint 2" in gdb("watch u(16,9)")
        assert "Old value = -5\nNew value = 1\n" in gdb("reverse-continue")
        assert "rank 1, in call" in gdb("mpirr sender")
        assert gdb.number("step") == 7
        assert "Hardware watchpoint 3" in gdb("watch -l u(16,1)")
        gdb("reverse-continue")
        assert gdb.line() == line_of(source, "! spoils")

        gdb("delete 3", "watch -l hottest%age if hottest%age == 9", "continue")
        assert gdb.number("step") == 9
        assert "watchpoint 5 is deleted" in gdb("watch u(1,1) + 1", "mpirr rank 0 start")
        assert "New value = -5\n" in gdb("mpirr goto 3", "condition 2 *$at_u_16_9 < 0", "continue")
        assert "as recorded" in gdb("continue")
        assert "aborted" not in gdb.stdout
        gdb.quit()


def test_a_jump_that_gdb_could_not_make_is_not_made_later(tmp_path):
    with debug(record_departure("none", tmp_path), 0, "--at", "call:2") as gdb:
        gdb("python gdb.execute('define hook-continue\\nprint nothing_of_that_name\\nend')")
        assert "No symbol" in gdb("mpirr goto end")
        gdb("stepi")
        assert "in call 2" in gdb("mpirr where")
        gdb.quit()


def is_blocked(pid):
    return Path(f"/proc/{pid}/syscall").read_text().startswith("202 ")  # futex


@pytest.fixture(scope="module")
def stuck(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stuck")
    first_build = compile_plain("debug/weigh.c", "-shared", "-fPIC", "-Wl,-soname,libweigh.so")
    library = shutil.copy(first_build, directory / "libweigh.so")
    program = shutil.copy(OPEN_MPI.compile("debug/stuck.cc", first_build), directory / "stuck")
    with start_recording(OPEN_MPI, 1, [program], directory,
                         env={**WITHOUT_COUNTERS, "LD_LIBRARY_PATH": directory}) as job:
        job.wait_for("stuck as pid")
        job.wait_for("\n", job.stderr.count("\n", 0, job.stderr.index("stuck as pid")) + 1)
        pid = int(re.search(r"stuck as pid (\d+)", job.stderr)[1])
        wait_until(lambda: is_blocked(pid), "the rank to wait for its thread")
        os.kill(pid, signal.SIGKILL)
        job.finish()
    os.remove(library)
    shutil.copy(compile_plain("debug/weigh.c", "-shared", "-fPIC", "-DREBUILT"), library)
    return Job(OPEN_MPI, directory), pid


def test_a_killed_rank_ends_with_all_its_threads(stuck):
    with debug(stuck[0], 0, "--engine", "rr", "--at", "end") as gdb:
        stacks = gdb("thread apply all backtrace")
        assert "listen_for_ever" in stacks and " in main" in stacks
        gdb("reverse-stepi", "tbreak weigh", "reverse-continue")
        assert gdb.number("number") == stuck[1]
        gdb.quit()


def test_gdb_gets_the_files_that_ran_and_finds_their_scripts(stuck):
    job, pid = stuck
    (job.cwd / "stuck-gdb.py").write_text("gdb.set_convenience_variable('from_script', 7)\n")
    with debug(job, 0, "--engine", "rr", "--at", "end", gdb=[f"-iex=add-auto-load-safe-path {job.cwd}"]) as gdb:
        assert gdb.number("$from_script") == 7
        assert f"std::vector of length 2, capacity 2 = {{3, {3 * pid}}}" in gdb("print weights")
        assert gdb.number("factor") == 3
        gdb.quit()


def test_the_faults_of_the_journals_probe_are_not_the_programs(tmp_path):
    source = "calls/odd_memory.c"
    job = record(MPICH, 2, [MPICH.compile(source), "unmapped-windows", "crash"], tmp_path, status=None,
                 env=WITHOUT_COUNTERS)
    with debug(job, 0, "--engine", "rr", "--at", "end") as gdb:
        assert "at its SIGSEGV" in gdb.greeting and gdb.line() == line_of(source, "*(volatile char*)")
        assert "survived" in gdb("mpirr goto start", "continue")
        gdb.quit()
