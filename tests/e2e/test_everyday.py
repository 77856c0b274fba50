"""What a new user tries first: the demo, and ordinary programs built with the distribution's Open MPI."""

import os
import re

import pytest

from harness import BUILD, DEBIAN, OPEN_MPI, SOURCE, need_program, record, run, unavailable
from harness.gdb import debug
from harness.source_marks import marked_line


def cxx_program():
    program = OPEN_MPI.compile("everyday.cc")
    offers_bindings = "-lmpi_cxx" in run([OPEN_MPI.tool("mpicxx"), "--showme"]).expect(0).stdout
    assert ("libmpi_cxx" in run(["ldd", program]).expect(0).stdout) == offers_bindings
    return [program]


def petsc_solver():
    flags = run([need_program("pkg-config"), "--cflags", "--libs", "petsc"])
    if flags.status != 0:
        unavailable("PETSc is not installed")
    program = OPEN_MPI.compile("poisson.c", *flags.stdout.split(), "-U_FORTIFY_SOURCE")
    return [program, "-ksp_type", "cg", "-ksp_monitor"]


@pytest.mark.parametrize("engine", ["rr", "calls"])
@pytest.mark.parametrize("source, command", [
    pytest.param("everyday.cc", cxx_program, id="c++"),
    pytest.param("poisson.c", petsc_solver, id="petsc", marks=pytest.mark.slow)])
def test_it_records_replays_and_opens_in_gdb(source, command, engine, tmp_path):
    need_program("gdb")
    job = record(OPEN_MPI, 2, command(), tmp_path, engine=engine)
    assert "shares" not in job.result.stderr, repr(job.result)
    for rank in job.json("info")["ranks"]:
        assert {engine, "calls"} <= set(rank["replays"]) and not rank["shared_memory"], rank
    assert job.expect_replay(0, "--engine", engine).messages() == []
    assert [line.split()[:3] for line in job.verify("--engine", "calls")] == [["rank", n, "matches:"] for n in "01"]

    total = int(re.search(r"total (\d+)", job.output(1))[1])
    with debug(job, 1, "--engine", engine, "--at", "end") as gdb:
        assert marked_line(source, "report") in gdb("break report", "reverse-continue")
        assert gdb.number("total") == total
        assert " in main" in gdb("backtrace")
        gdb.quit()


# As Ubuntu 24.04's MPICH, whose launcher does not speak its library's PMI.
STARTS_SINGLETONS = '#!/bin/sh\nshift 2 && exec "$@"\n'


@pytest.mark.slow
def test_the_demo_finds_an_mpi_that_works_and_hunts_down_its_race(tmp_path):
    for mpi in DEBIAN:
        mpi.tool("mpicc")
    (tmp_path / "mpirun.mpich").write_text(STARTS_SINGLETONS)
    (tmp_path / "mpirun.mpich").chmod(0o755)
    (tmp_path / "bin").symlink_to(BUILD / "bin")
    demo = run([SOURCE / "scripts/demo"], env={"MPIRR_BUILD": tmp_path, "PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert "$ mpirun.openmpi " in demo.expect(0).stdout
    assert "takes rank 2's message before rank 1's" in demo.stdout or "without any chaos" in demo.stdout, demo
    assert "table[0] = value" in demo.stdout and "$2 = 2" in demo.stdout and "MPI_Send(&value" in demo.stdout, demo
