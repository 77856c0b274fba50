"""Real programs replay from their journals, on every rank."""

import os
import re
import signal

import pytest

from harness import INTEL, MPICH, OPEN_MPI, PROGRAMS, Job, need_program, record, run, start_recording, unavailable


# Debian builds LAMMPS and mpi4py for Open MPI only.
def test_lammps(tmp_path):
    command = [need_program("lmp"), "-in", PROGRAMS / "journal/melt.lammps"]
    job = record(OPEN_MPI, 2, command, tmp_path, engine="calls")
    assert "Loop time of" in job.output(0)
    job.expect_replay(0, "--keep-files", "kept")
    for name in ("melt.dump", "log.lammps"):
        assert (tmp_path / "kept" / name).read_text() == (tmp_path / name).read_text() != ""
    # Debian 13's sums up times that may differ in their last bits, probably as a constructor reads their origin live.
    verdicts = job.json("verify")["ranks"]
    assert [verdict["rank"] for verdict in verdicts] == [0, 1]
    for verdict in verdicts:
        if verdict["verdict"] != "matches":
            last_send = max(call["number"] for call in job.json("log", "-r", verdict["rank"]) if "send" in call)
            assert verdict["first"]["function"] == "MPI_Allreduce" and verdict["first"]["call"] > last_send, verdict


def test_mpi4py_task_farm(tmp_path):
    if run(["/usr/bin/python3", "-c", "import mpi4py"]).status != 0:
        unavailable("mpi4py is not installed")
    job = record(OPEN_MPI, 3, ["/usr/bin/python3", PROGRAMS / "journal/task_farm.py"], tmp_path, engine="calls")
    for rank in range(3):
        assert not job.expect_replay(rank).messages()


def test_python_compiles_a_module_under_a_name_that_holds_an_address(tmp_path):
    (tmp_path / "solver.py").write_text("import time\nprint(time.time())\n")
    code = "import ctypes; ctypes.CDLL('libmpich.so.12', ctypes.RTLD_GLOBAL); calls = ctypes.CDLL(None)\n" \
           "calls.MPI_Init(None, None); import solver; calls.MPI_Finalize()"
    job = record(MPICH, 1, ["/usr/bin/python3", "-c", code], tmp_path, engine="calls",
                 env={"PYTHONDONTWRITEBYTECODE": None, "PYTHONPYCACHEPREFIX": None})
    assert list(tmp_path.glob("__pycache__/solver.*.pyc"))
    assert not job.expect_replay(0).messages()


def test_a_program_that_loads_mpi_by_name(tmp_path):
    code = "import ctypes, time; mpi = ctypes.CDLL('libmpich.so.12', ctypes.RTLD_GLOBAL); calls = ctypes.CDLL(None)\n" \
           "calls.MPI_Init(None, None); print(time.time()); calls.MPI_Finalize()"
    job = record(MPICH, 2, ["/usr/bin/python3", "-c", code], tmp_path, engine="calls")
    assert not job.expect_replay(1).messages()


@pytest.mark.parametrize("mpi", [MPICH, INTEL])
def test_valgrind_names_the_leak_of_a_killed_fortran_rank(mpi, tmp_path):
    need_program("valgrind")
    command = [mpi.compile("journal/leak.f90", "-fopenmp")]
    threads = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    with start_recording(mpi, 2, command, tmp_path, engine="calls", keep_output=True, env=threads) as running:
        running.wait_for("ready to be killed")
        os.kill(int(re.search(r"killed: (\d+)", running.stderr)[1]), signal.SIGKILL)
        job = Job(mpi, tmp_path, running.finish())
        running.expect_no_survivors()
    replay = job.expect_replay(0, "--under", "valgrind --leak-check=full --log-file=report", status=137)
    assert "SIGKILL" in replay.stderr
    line = (PROGRAMS / "journal/leak.f90").read_text().partition("! leaks")[0].count("\n") + 1
    assert re.search(rf"definitely lost in .*\n.*malloc.*\n.*leak.f90:{line}\)", (tmp_path / "report").read_text())
