"""Recording under rr, and replaying one rank alone."""

import json
import os
import re
import shutil

import pytest

from harness import (BUILD, INTEL, MPICH, MPIRR, Running, compile_plain, has_counters, mpirr, need_rr, record,
                     run, wait_until)

HYDRA = pytest.mark.parametrize("mpi", [MPICH, INTEL])
NO_COUNTERS = {"MPIRR_RR_COUNTERS": "0"}


def record_alone(cwd, *command, status=0, **options):
    need_rr()
    return mpirr("record", "-o", "rec", "--engine", "rr", *command, cwd=cwd, **options).expect(status)


def replay_alone(cwd, **options):
    return mpirr("replay", "--engine", "rr", cwd=cwd, **options)


def expect_replay_alone(cwd, recorded, **options):
    assert replay_alone(cwd, **options).expect(0).stdout == recorded.stdout != ""


@HYDRA
def test_each_rank_replays_byte_for_byte_twice(mpi, tmp_path):
    job = record(mpi, 3, [mpi.compile("wildcards.c")], tmp_path)
    assert len({job.output(rank) for rank in range(3)}) == 3
    assert [line for line in job.result.messages() if "mpirr replay rec" in line] == job.result.messages()[:1]
    for rank in (0, 1, 2, 0, 1, 2):
        assert job.expect_replay(rank, "--engine", "rr").stderr == ""


def shared_files(output):
    """Those that a rank has mapped writable, other than rr's buffers and its own journal."""
    names = {line.split(maxsplit=6)[6] for line in output.splitlines() if line.startswith("maps ")}
    return {name for name in names if "rr-shared" not in name and not name.endswith(("/journal", "/data", "/inputs"))}


def test_intel_mpi_shares_memory_whatever_it_is_told_but_not_under_mpirr(tmp_path):
    hello = [INTEL.compile("hello.cc"), "maps"]
    told = {"I_MPI_FABRICS": "ofi", "I_MPI_SHM": "off"}
    keep = ["sh", "-c", 'exec "$@" > native.$PMI_RANK', "sh"]
    INTEL.run(2, [*keep, *hello], env={**told, "FI_PROVIDER": "tcp"}, cwd=tmp_path).expect(0)
    assert set.intersection(*(shared_files((tmp_path / f"native.{rank}").read_text()) for rank in (0, 1)))

    job = record(INTEL, 2, hello, tmp_path, env={**told, "FI_PROVIDER": "sockets"})
    assert any("FI_PROVIDER=sockets (now tcp)" in line for line in job.result.messages()), job.result
    for rank in (0, 1):
        assert f"hello from rank {rank} of 2" in job.output(rank)
        assert not shared_files(job.output(rank))
        job.expect_replay(rank, "--engine", "rr")


@HYDRA
def test_a_rank_that_finalizes_late_does_not_hang_the_job(mpi, tmp_path):
    record(mpi, 2, [mpi.compile("endings.c"), "late"], tmp_path).expect_replay(1, "--engine", "rr")


@HYDRA
def test_openmp_keeps_its_threads(mpi, tmp_path):
    program = mpi.compile("openmp_sum.c", "-fopenmp")
    unbound = {"OMP_NUM_THREADS": None, "I_MPI_PIN": "off"}
    native = mpi.run(1, [program], env=unbound).expect(0)
    job = record(mpi, 2, [program], tmp_path, env=unbound)
    assert job.output(1).splitlines()[0] == native.stdout.splitlines()[0] == f"{len(os.sched_getaffinity(0))} threads"
    job.expect_replay(1, "--engine", "rr")


@pytest.mark.parametrize("way, signals", [("ticks", r"\d\d+"), ("blocks", "1"), ("ends", "1"), ("ignores", "0")])
def test_a_signal_that_meets_a_computing_thread_replays(way, signals, tmp_path):
    recorded = record_alone(tmp_path, compile_plain("held_signals.c", "-pthread"), way, env=NO_COUNTERS)
    assert re.search(f": {signals} signals, 0 wrong", recorded.stdout), recorded
    expect_replay_alone(tmp_path, recorded)


def test_a_held_signal_still_reaches_a_handler_that_is_then_removed(tmp_path):
    recorded = record_alone(tmp_path, compile_plain("held_signals.c", "-pthread"), "resets", env=NO_COUNTERS)
    assert ": 1 signals, 0 wrong" in recorded.stdout, recorded
    replay_alone(tmp_path).expect_refusal("SIGVTALRM", "hardware counters")


def test_a_watchdog_in_a_polling_rank_replays(tmp_path):
    job = record(MPICH, 2, [MPICH.compile("watchdog.c")], tmp_path, status=None, env=NO_COUNTERS)
    job.expect_replay(1, "--engine", "rr", status=134)


def test_a_timer_signal_in_a_loop_without_system_calls_replays_rightly_or_is_refused(tmp_path):
    recorded = record_alone(tmp_path, compile_plain("timer_signal.c"))
    assert re.fullmatch(r"pid \d+\n\d{4,} steps\n", recorded.stdout)
    replay = replay_alone(tmp_path)
    if has_counters():
        assert replay.expect(0).stdout == recorded.stdout
    else:
        assert "cannot place SIGVTALRM" in recorded.stderr
        replay.expect_refusal("SIGVTALRM", "hardware counters")
        assert replay.stdout == recorded.stdout.splitlines(keepends=True)[0]


def test_a_crash_beyond_an_unplaced_signal_does_not_pass_for_a_final_kill(tmp_path):
    record_alone(tmp_path, compile_plain("timer_signal.c", "-DCRASH"), status=139, env=NO_COUNTERS)
    replay_alone(tmp_path).expect_refusal("SIGVTALRM")


def test_a_signal_in_a_system_call_replays(tmp_path):
    recorded = record_alone(tmp_path, compile_plain("timer_signal.c"), "wait")
    expect_replay_alone(tmp_path, recorded)


def test_requests_that_rr_lacks_fail_and_replay(tmp_path):
    recorded = record_alone(tmp_path, compile_plain("new_syscalls.c"))
    assert re.fullmatch(r"pid \d+\ncalls: (\d{3}) of \1\nrequests: (\d{3}) of \2\nread\n", recorded.stdout), recorded
    expect_replay_alone(tmp_path, recorded)


def test_a_wrapper_script_is_recorded_with_its_rank(tmp_path):
    wrapper = tmp_path / "wrapper"
    wrapper.write_text('#!/bin/bash\necho "wrapper $$ $(date +%N)"\n"$@" | cat\necho "done $RANDOM"\n')
    wrapper.chmod(0o755)
    job = record(MPICH, 2, [wrapper, MPICH.compile("wildcards.c")], tmp_path)
    assert re.match(r"wrapper \d+ \d+\nrank 1 of 2.*\ndone \d+\n$", job.output(1), re.DOTALL)
    job.expect_replay(1, "--engine", "rr")


def test_a_rebuilt_program_does_not_spoil_the_trace(tmp_path):
    program = shutil.copy(compile_plain("new_syscalls.c"), tmp_path / "program")
    recorded = record_alone(tmp_path, program)
    shutil.copyfile(compile_plain("timer_signal.c"), program)
    expect_replay_alone(tmp_path, recorded)


def test_a_program_with_address_sanitizer_records(tmp_path):
    recorded = record_alone(tmp_path, compile_plain("timer_signal.c", "-fsanitize=address"), "wait")
    expect_replay_alone(tmp_path, recorded)


def test_mpirr_rr_names_another_rr(tmp_path):
    need_rr()
    other = tmp_path / "other-rr"
    other.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/uses\nexec {shutil.which("rr")} "$@"\n')
    other.chmod(0o755)
    recorded = record_alone(tmp_path, "date", "+%N", env={"MPIRR_RR": other})
    expect_replay_alone(tmp_path, recorded, env={"MPIRR_RR": other})
    assert " replay " in (tmp_path / "uses").read_text().splitlines()[-1]


def test_where_rr_cannot_run_it_is_refused_if_named_and_else_replaced(tmp_path):
    broken = tmp_path / "broken-rr"
    broken.write_text('#!/bin/sh\n[ "$1" = --version ] && echo rr version 5.6.0 && exit\n'
                      'echo PTRACE_SEIZE failed: EPERM\nexit 1\n')
    broken.chmod(0o755)
    env = {"MPIRR_RR": broken}
    mpirr("record", "--engine", "rr", "true", env=env, cwd=tmp_path).expect_refusal("PTRACE_SEIZE", "--engine calls")
    assert not list(tmp_path.glob("mpirr-*"))

    job = record(MPICH, 2, [MPICH.compile("wildcards.c")], tmp_path, engine=None, env=env)
    assert sum("using the call journal" in line for line in job.result.messages()) == 1
    job.expect_replay(1)
    job.replay(1, "--engine", "rr").expect_refusal("call journal alone")


def test_a_library_that_has_changed_is_refused(tmp_path):
    library = shutil.copy(compile_plain("new_syscalls.c", "-shared", "-fPIC"), tmp_path / "libmine.so")
    recorded = record_alone(tmp_path, "date", "+%N", env={"LD_PRELOAD": library, "RR_TRUST_TEMP_FILES": "1"})
    with open(library, "r+b") as file:
        file.seek(4096)
        file.write(b"\xcc" * 64)
    replay = replay_alone(tmp_path)
    if replay.status == 0:  # The file system can clone files, so rr has its own copy.
        assert replay.stdout == recorded.stdout != ""
    else:
        replay.expect_refusal("libmine.so")


def test_the_first_rank_of_a_pipeline_sees_it_break(tmp_path):
    need_rr()
    result = run(["bash", "-c", '"$0" record --engine rr yes | head -1; echo "${PIPESTATUS[0]}"', MPIRR], cwd=tmp_path)
    assert result.stdout == "y\n141\n", result


@pytest.mark.slow
def test_a_replay_that_makes_no_progress_ends_with_a_diagnosis(tmp_path):
    need_rr()
    command = [MPIRR, "record", "--engine", "rr", compile_plain("foreign_write.c")]
    with Running(command, env=NO_COUNTERS, cwd=tmp_path) as running:
        running.wait_for(" 0x")
        pid, address = running.stdout.split()
        # As a device would, once the program spins.
        wait_until(lambda: int(open(f"/proc/{pid}/stat").read().split()[13]) > 3, "the loop")
        with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
            memory.seek(int(address, 16))
            memory.write(b"\1")
        running.finish().expect(0)
    replay_alone(tmp_path).expect_refusal("without reaching its next event")


@pytest.mark.parametrize("way, level", [
    ("spin", "-O0"), ("alternate", "-O0"), ("alternate", "-O2"), ("back-off", "-O2"), ("clock", "-O0"), ("file", "-O0"),
    ("system-call", "-O0"), ("socket", "-O2"),
    pytest.param("work", "-O0", marks=pytest.mark.slow), pytest.param("whole-numbers", "-O2", marks=pytest.mark.slow)])
def test_a_thread_that_keeps_another_waiting_replays(way, level, tmp_path):
    recorded = record_alone(tmp_path, compile_plain("spin_wait.c", "-pthread", level), way, env=NO_COUNTERS)
    expect_replay_alone(tmp_path, recorded)


@pytest.mark.parametrize("way, level", [("count", "-O2"), ("count-in-frame", "-O0")])
def test_a_spinning_thread_that_counts_ends_the_trace_and_not_the_job(way, level, tmp_path):
    recorded = record_alone(tmp_path, compile_plain("spin_wait.c", "-pthread", level), way, env=NO_COUNTERS)
    assert "\ndone after" in recorded.stdout and "a spinning thread" in recorded.stderr, recorded
    replay = replay_alone(tmp_path)
    replay.expect_refusal("a spinning thread", "it has no call journal")
    assert replay.stdout == recorded.stdout.partition("done")[0]


@pytest.mark.slow
def test_a_thread_that_may_be_spinning_is_pointed_out(tmp_path):
    need_rr()
    command = [MPIRR, "record", "--engine", "rr", compile_plain("spin_wait.c", "-pthread"), "work-until-done"]
    with Running(command, env=NO_COUNTERS, cwd=tmp_path) as running:
        running.wait_for("one thread has kept the others waiting")
        assert "--engine calls" in running.stderr


@pytest.mark.parametrize("warning, wish, counters", [
    ("", None, True), ("rr will not work reliably", None, False), ("rr will not work reliably", "1", True)])
def test_counters_that_rr_warns_of_are_left_unused(warning, wish, counters, tmp_path):
    """The shim gives mpirr a counter to find. This rr claims to use it, and warns as 5.9 does on AMD."""
    need_rr()
    mock = tmp_path / "rr"
    mock.write_text(f"""#!/bin/bash
case "$*" in --version | *--microarch*) exec {shutil.which("rr")} "$@" ;; esac
[[ $1 = --suppress-environment-warnings ]] && shift || {shutil.which("grep")} . <<< '{warning}' >&2
[[ $1 = replay ]] && exec /bin/cat "$0.output"
MPIRR_RR_SHIM+=c {shutil.which("rr")} -S '--microarch=AMD Zen' "$@" > "$0.output" && /bin/cat "$0.output"
""")
    mock.chmod(0o755)
    env = {"MPIRR_RR": mock, "MPIRR_RR_COUNTERS": wish, "MPIRR_RR_SHIM": "c",
           "LD_PRELOAD": BUILD / "lib/mpirr/libmpirr_rr_shim.so"}
    probe = json.loads(mpirr("probe-rr", env=env).expect(0).stdout)
    assert not probe["problem"] and probe["counters"] == counters
    if not counters:
        assert f"rr said '{warning}'" in mpirr("doctor", env={**env, "PATH": tmp_path}, cwd=tmp_path).stdout
