"""mpirr rerun as a command: how it starts and ends a job, what it refuses, and what it tells the user."""

import os
import re
import shutil
import signal
import subprocess
from dataclasses import replace

import pytest

from harness import (ALL, DEBIAN, INTEL, MPICH, MPIRR, OPEN_MPI, PROGRAMS, SOURCE, Job, mpirr, need_program,
                     need_rr, record, start_recording)
from harness.hosts import launching_on, two_hosts
from harness.source_marks import marked_line

MATCHES = "the rerun matches"


def place(mark):
    return marked_line("farm.c", mark)


def record_farm(mpi, way, cwd, ranks=3, **options):
    return record(mpi, ranks, [mpi.compile("farm.c"), way], cwd, **{"engine": "order", **options})


def record_hang(mpi, cwd):
    with start_recording(mpi, 2, [mpi.compile("farm.c"), "hang"], cwd, engine="order", keep_output=True) as running:
        running.wait_for(" waits", 2)
        job = Job(mpi, cwd)
        while any(job.json("log", "-r", rank)[-1]["finished"] for rank in (0, 1)):
            continue
        running.process.terminate()
        job.result = running.finish()
        running.expect_no_survivors()
    return job


def names_in(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if "again." not in path.name)


def expect_failure(job, *arguments, texts, **options):
    """Status 125, one message for the whole job, and nothing left behind."""
    before = names_in(job.cwd)
    result = job.rerun(*arguments, **options).expect(125)
    assert len(result.messages()) == 1 and all(text in result.messages()[0] for text in texts), repr(result)
    assert names_in(job.cwd) == before
    return result


@pytest.fixture(scope="module")
def shared_farm(tmp_path_factory):
    return record_farm(MPICH, "well", tmp_path_factory.mktemp("farm"), env={"FARM": "to work"})


@pytest.fixture
def farm(shared_farm, tmp_path):
    """A copy of its recording. The program still runs in the first directory."""
    shutil.copytree(shared_farm.cwd, tmp_path, dirs_exist_ok=True)
    return replace(shared_farm, cwd=tmp_path)


@pytest.fixture
def lead_astray(shared_farm):
    link = shared_farm.cwd / "astray"
    yield link.symlink_to
    link.unlink()


@pytest.mark.parametrize("mpi", ALL)
def test_a_crash_comes_again_and_the_rank_can_be_recorded_in_full(mpi, tmp_path):
    job = record_farm(mpi, "segv", tmp_path, status=None)
    result = job.expect_rerun("--ranks", 1, "-o", "full", status=None)
    assert result.status == job.result.status or mpi.loses_statuses, repr(result)
    assert result.messages() == [MATCHES, "rank 1 died of SIGSEGV, as recorded; next: mpirr debug full -r 1 --at end"]
    assert mpirr("replay", "full", "-r", 1, cwd=tmp_path).expect(139).stdout == job.output(1)
    assert place("crash") in mpirr("why", "full", cwd=tmp_path).stdout
    assert "rerun" in mpirr("replay", "full", "-r", 0, cwd=tmp_path).expect(125).stderr
    assert not list(tmp_path.glob("rec/.*"))


def test_the_program_sees_its_recorded_environment_and_leaves_nothing(farm, tmp_path_factory):
    before, temporary = names_in(farm.cwd), tmp_path_factory.mktemp("tmp")
    assert farm.expect_rerun(env={"FARM": "to rest", "TMPDIR": temporary}).messages() == [MATCHES]
    assert "is told to work" in farm.rerun_output(2)
    assert names_in(farm.cwd) == before and not names_in(temporary)


@pytest.mark.parametrize("engine", ["calls", "rr"])
def test_the_other_engines_are_rerun_too(engine, tmp_path):
    assert record_farm(MPICH, "well", tmp_path, ranks=2, engine=engine).expect_rerun().messages() == [MATCHES]


def test_format_1_is_rerun(tmp_path):
    job = Job(MPICH, tmp_path)
    shutil.copytree(SOURCE / "tests/recordings/format-1", job.recording)
    job.rerun("--exe", MPICH.compile(job.recording / "program.c")).expect(124)
    assert job.rerun_output(1) == "rank 1: pid 17229, peer 17230, sum 34459, time 1798191966\n"


def test_a_pack_a_ranks_job_and_the_newest_recording_are_found(farm):
    assert MPICH.run(3, [MPIRR, "rerun"], cwd=farm.cwd).expect(0).messages() == [MATCHES]
    farm.expect_rerun(recording="rec/rank-1/")
    farm.mpirr("pack", "-o", "job.tar.zst").expect(0)
    before = names_in(farm.cwd)
    farm.expect_rerun(recording="job.tar.zst")
    assert names_in(farm.cwd) == before


@pytest.mark.parametrize("mpi, way, status, fate", [
    *((mpi, "mpi-abort", 7, "aborted the job with code 7, as recorded") for mpi in DEBIAN),
    *((mpi, "exit", 3, "ended with exit 3, as recorded") for mpi in DEBIAN),
    (MPICH, "late", 4, "ended with exit 4, as recorded"),
    (OPEN_MPI, "killed", 137, "is where SIGKILL killed it, and is killed again"),
])
def test_it_exits_as_the_job_did(mpi, way, status, fate, tmp_path):
    job = record_farm(mpi, way, tmp_path, ranks=2, status=None)
    assert job.expect_rerun(status=status).messages() == [MATCHES, f"rank 1 {fate}"]
    assert not list(tmp_path.glob("rec/.*"))


@pytest.mark.parametrize("mpi", DEBIAN)
def test_a_hung_job_is_brought_to_the_same_calls(mpi, tmp_path):
    job = record_hang(mpi, tmp_path)
    result = job.expect_rerun("-o", "full", status=None)
    assert result.status in (137, 143) and result.messages()[0] == MATCHES, repr(result)
    assert re.fullmatch(rf"rank \d is in MPI_Recv.* at {place('hang')} again.*; next: mpirr debug full.*",
                        result.messages()[1])
    assert "eadlock" in mpirr("why", "full", cwd=tmp_path).stdout
    mpirr("verify", "full", cwd=tmp_path).expect(0)


def test_a_held_job_can_be_attached_to_and_is_cleared_up_when_interrupted(tmp_path):
    job = record_hang(MPICH, tmp_path)
    with job.start_rerun("--hold") as running:
        running.wait_for("waits until you end the job")
        pid = re.search(r"rank 1 is process (\d+)", running.stderr)[1]
        os.kill(int(pid), signal.SIGSTOP)  # Or both would spin while gdb loads.
        stack = subprocess.run([need_program("gdb"), "-nx", "-batch", "-p", pid, "-ex", "bt"],
                               capture_output=True, text=True, timeout=120)
        assert "MPI_Recv" in stack.stdout, stack
        running.process.send_signal(signal.SIGINT)
        running.finish()
        running.expect_no_survivors()
    assert not list(tmp_path.glob("rec/.*"))


@pytest.mark.parametrize("way, texts", [
    ("call", ["rank 1: divergence at call 7", "expected MPI_Send", "found MPI_Barrier", "farm.c:"]),
    ("crash", ["rank 1: divergence after call 6", f"at {place('result')}", "SIGSEGV"]),
    ("output", ["rank 1: standard output differs", "something else"]),
])
def test_a_divergence_ends_the_job_with_one_message(farm, lead_astray, way, texts):
    lead_astray(way)
    expect_failure(farm, texts=[*texts, "likely reason: "])


def test_other_data_is_a_difference(farm, lead_astray):
    lead_astray("data")
    [message] = farm.expect_rerun().messages()
    assert message.startswith("the rerun differs") and "2 differences, first rank 1's" in message
    assert place("result") in message and "likely reason: " in message


@pytest.mark.slow
def test_a_job_that_stands_still_is_ended(tmp_path):
    # On one core, as its ranks spin for ten seconds.
    mpi = replace(OPEN_MPI, start=("taskset", "-c", min(os.sched_getaffinity(0)), OPEN_MPI.tool("mpiexec")))
    job = record_farm(mpi, "swap", tmp_path, ranks=2, is_sound=False,
                      env={"OMPI_MCA_btl_vader_eager_limit": 30000, "OMPI_MCA_btl_sm_eager_limit": 30000})
    expect_failure(job, texts=["divergence at call", f"at {place('unsafe')}", "the whole job has stood still",
                               "OMPI_MCA_btl_vader_eager_limit was 30000 and is unset"])


@pytest.mark.parametrize("arguments, options, texts", [
    ([], {"ranks": 2}, ["with 3 ranks, and this one has 2", "mpirun -np 3 mpirr rerun rec"]),
    ([], {"ranks": 4}, ["with 3 ranks, and this one has 4"]),
    ([], {"mpi": OPEN_MPI}, ["use that of the program's MPI library"]),
    ([], {"recording": "nowhere"}, ["cannot read the recording nowhere"]),
    (["--ranks", 3, "-o", "new"], {}, ["--ranks names rank 3"]),
    (["--ranks", 1], {}, ["add -o NEW or --under"]),
    (["--engine", "rr"], {}, ["add -o NEW"]),
    (["-o", "rec"], {}, ["rec holds another job's recording"]),
    (["--under", "no-such-tool", "--ranks", 2, "-o", "new"], {}, ["no-such-tool"]),
    (["--exe", "no-such-program"], {}, ["no-such-program"]),
])
def test_a_wrong_command_is_refused_once(farm, arguments, options, texts):
    expect_failure(farm, *arguments, texts=texts, **options)


def test_it_needs_a_launcher(farm):
    farm.mpirr("rerun").expect_refusal("comes after a launcher: mpirun -np 3 mpirr rerun ")


def test_a_missing_or_damaged_rank_is_refused_before_any_starts(farm):
    journal = farm.recording / "rank-2/journal"
    journal.write_bytes(journal.read_bytes()[:-40] + bytes(range(40)))
    expect_failure(farm, texts=["rank-2/journal"])
    assert farm.rerun_output(0) == ""
    shutil.rmtree(journal.parent)
    expect_failure(farm, ranks=3, texts=["lacks rank 2", "without --ranks"])


def test_a_changed_program_needs_exe(tmp_path):
    program = shutil.copy(MPICH.compile("farm.c"), tmp_path / "farm")
    job = record(MPICH, 3, [program, "well"], tmp_path, engine="order")
    program.unlink()
    shutil.copy(MPICH.compile("farm.c", "-DVERBOSE"), program)
    expect_failure(job, texts=["has changed since", "--exe"])
    result = job.expect_rerun("--exe", "farm")
    assert re.findall(r"took (.*)", result.stderr) == job.output(0).splitlines()[1:]


@pytest.mark.slow
def test_an_edited_script_runs_only_with_exe(tmp_path):
    script = shutil.copy(PROGRAMS / "calls/task_farm.py", tmp_path / "farm.py")
    job = record(OPEN_MPI, 3, ["/usr/bin/python3", "farm.py"], tmp_path, engine="order")
    script.write_text('import sys\nprint("added", file=sys.stderr)\n' + script.read_text())
    result = job.expect_rerun()
    assert "added" not in result.stderr and result.messages()[0].endswith("mpirun -np 3 mpirr rerun rec --exe farm.py")
    assert job.expect_rerun("--exe", "farm.py").stderr.count("added") == 3


def test_a_rerun_gives_an_rr_trace_and_is_itself_rerun(farm):
    need_rr()
    farm.expect_rerun("--ranks", 0, "-o", "traced", "--engine", "rr")
    assert mpirr("replay", "traced", "-r", 0, "--engine", "rr", cwd=farm.cwd).expect(0).stdout == farm.output(0)
    farm.expect_rerun(recording="traced")


def test_rr_is_refused_for_a_job_that_depends_on_its_nodes(tmp_path):
    need_rr()
    job = record(MPICH, 2, [MPICH.compile("node_local.c"), "window"], tmp_path, engine="order")
    expect_failure(job, "-o", "new", "--engine", "rr", texts=["depends on its node layout", "leave out --engine rr"])


@pytest.mark.slow
def test_valgrind_wraps_the_chosen_rank_only(tmp_path):
    job = record_farm(MPICH, "segv", tmp_path, ranks=2, status=None)
    result = job.expect_rerun("--ranks", 1, "--under", f"{need_program('valgrind')} --tool=none", status=None)
    assert result.stderr.count("Command: ") == 1 and place("crash") in result.stderr, repr(result)
    assert result.messages() == [MATCHES, "rank 1 died of SIGSEGV, as recorded"]


def test_a_debugger_that_hides_the_ending_is_no_divergence(tmp_path):
    job = record_farm(MPICH, "segv", tmp_path, ranks=2, status=None)
    result = job.rerun("--ranks", 1, "--under", f"{need_program('gdb')} -nx -batch -ex run -ex bt --args")
    assert place("crash") in job.rerun_output(1) and result.status != 125, repr(result)
    assert result.messages()[0] == MATCHES and "does not tell if SIGSEGV followed" in result.messages()[1]


def test_written_files_are_kept_only_on_request(shared_farm, farm):
    total = shared_farm.cwd / "total"
    recorded = total.read_text()
    total.write_text("the user's own")
    farm.expect_rerun("--keep-files", "kept")
    assert (total.read_text(), (farm.cwd / "kept/total").read_text()) == ("the user's own", recorded)


def test_under_slurm(slurm, farm, lead_astray):
    srun = slurm.launching(MPICH)
    assert farm.expect_rerun(mpi=srun).messages() == [MATCHES]
    lead_astray("call")
    expect_failure(farm, mpi=srun, texts=["rank 1: divergence at call 7"])


def test_a_crash_under_slurm_is_rerun_with_and_without_it(slurm, tmp_path):
    job = record_farm(slurm.launching(MPICH), "segv", tmp_path, ranks=2, status=None)
    for mpi in (job.mpi, MPICH):
        result = job.expect_rerun(mpi=mpi, status=None)
        assert result.messages() == [MATCHES, "rank 1 died of SIGSEGV, as recorded"], repr(result)


def test_on_other_hosts(tmp_path):
    # Across these hosts, one job in seven hangs without mpirr too: MPICH 4.0.2 at its end, and 5.0.2 at its start.
    farm = record_farm(INTEL, "well", tmp_path)
    with two_hosts() as hosts:
        result = farm.expect_rerun("--ranks", 2, "-o", "full", mpi=launching_on(hosts, INTEL, farm.cwd))
    assert result.messages()[0] == MATCHES and not list(farm.cwd.glob("rec/.*"))
    assert mpirr("replay", "full", "-r", 2, cwd=farm.cwd).expect(0).stdout == farm.output(2)


@pytest.mark.slow
def test_lammps(tmp_path):
    command = [need_program("lmp"), "-in", PROGRAMS / "journal/melt.lammps"]
    job = record(OPEN_MPI, 2, command, tmp_path, engine="order", env={"OMP_NUM_THREADS": "1"})
    assert job.expect_rerun("--ranks", 0, "-o", "full").messages()[0] == MATCHES
    assert "Loop time of" in job.output(0)
    assert "rank 0 matches" in mpirr("verify", "full", "-r", 0, "--strict", cwd=tmp_path).expect(0).stdout
