"""Applications from Debian's packages replay and rerun on 2 ranks under `calls`. Debian builds them for Open MPI.

Those whose packages take hundreds of megabytes are tests only for scripts/applications, which installs them.
"""

import os
import shutil

import pytest

from harness import OPEN_MPI, PROGRAMS, need_program, record, run, unavailable

INPUTS = PROGRAMS / "applications"


def large(test):
    test.__test__ = "MPIRR_TEST_LARGE_APPLICATIONS" in os.environ
    return test


def record_application(command, cwd, env=None, **options):
    return record(OPEN_MPI, 2, command, cwd, engine="calls", env={"OMP_NUM_THREADS": "1", **(env or {})}, **options)


def expect_verified(job, *flags):
    assert [line.split()[:2] for line in job.verify(*flags)] == [["rank", "0"], ["rank", "1"]]
    result = job.rerun().expect(job.result.status)
    assert ("the rerun matches" if "--strict" in flags else "the rerun ") in result.stderr, repr(result)


def compile_with(package, source, *flags):
    found = run([need_program("pkg-config"), "--cflags", "--libs", package])
    if found.status != 0:
        unavailable(f"{package} is not installed")
    return OPEN_MPI.compile(source, *flags, *found.stdout.split())


@pytest.mark.slow
def test_lammps(tmp_path):
    job = record_application([need_program("lmp"), "-in", PROGRAMS / "journal/melt.lammps"], tmp_path)
    assert "Loop time of" in job.output(0)
    expect_verified(job, "--strict")


@pytest.mark.slow
def test_petsc(tmp_path):
    solver = compile_with("petsc", "poisson.c", "-U_FORTIFY_SOURCE")
    job = record_application([solver, "-ksp_type", "cg", "-ksp_monitor", "-log_view"], tmp_path)
    assert "KSP Residual norm" in job.output(0) and "KSPSolve" in job.output(0)
    expect_verified(job, "--strict")


def test_fftw(tmp_path):
    job = record_application([compile_with("fftw3", "applications/transform.c", "-lfftw3_mpi")], tmp_path)
    assert "(mpi-dft" in job.output(0)
    expect_verified(job, "--strict")


@pytest.mark.slow
def test_h5py(tmp_path):
    if not os.path.isdir("/usr/lib/python3/dist-packages/h5py/_debian_h5py_mpi"):
        unavailable("h5py for MPI is not installed")
    job = record_application(["/usr/bin/python3", INPUTS / "checkpoint.py"], tmp_path)
    assert job.output(0).startswith("sum ") and job.output(0) != job.output(1)
    expect_verified(job)


@large
def test_gromacs(tmp_path):
    gmx = need_program("gmx")
    shutil.copy(INPUTS / "water.top", tmp_path / "topol.top")
    run([gmx, "solvate", "-cs", "spc216", "-box", "3.2", "-o", "conf.gro", "-p", "topol.top"], cwd=tmp_path).expect(0)
    run([gmx, "grompp", "-f", INPUTS / "water.mdp"], cwd=tmp_path).expect(0)
    job = record_application([need_program("gmx_mpi"), "mdrun", "-dlb", "yes"], tmp_path)
    assert "PME mesh" in (tmp_path / "md.log").read_text()
    expect_verified(job, "--strict")


@large
def test_espresso(tmp_path):
    job = record_application([need_program("pw.x"), "-in", INPUTS / "silicon.in"], tmp_path)
    assert "convergence has been achieved" in job.output(0)
    expect_verified(job)


@large
def test_openfoam(tmp_path):
    shutil.copytree(INPUTS / "cavity", tmp_path, dirs_exist_ok=True)
    env = {"WM_PROJECT_DIR": "/usr/share/openfoam", "FOAM_SIGFPE": "true"}
    for tool in ("blockMesh", "decomposePar"):
        run([need_program(tool)], cwd=tmp_path, env={**OPEN_MPI.env, **env}).expect(0)
    job = record_application([need_program("icoFoam"), "-parallel"], tmp_path, env, status=None)
    assert "Foam::sigFpe::sigHandler" in job.result.stderr, job.result
    expect_verified(job)
