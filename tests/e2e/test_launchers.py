"""The launchers and versions of PMI."""

import json
import shutil

import pytest

from harness import INTEL, MPICH, MPICH5_OFI, MPIRR, MVAPICH, Job, mpirr, need_rr, record, run
from harness.hosts import launching_on, two_hosts


def exchange(job):
    return job.mpirr("log", "-r", 1, "--pmi").expect(0).stdout


@pytest.mark.parametrize("mpi", [MPICH, MPICH5_OFI])
def test_hydra_with_a_pmi_port(mpi, tmp_path):
    job = record(mpi, 2, [mpi.compile("wildcards.c")], tmp_path, launcher_options=["-pmi-port", "-hosts", "127.0.0.1"])
    assert "(vector,(0,2,1))" in exchange(job)
    job.expect_replay(1, "--engine", "rr")


def test_an_mpmd_command_line(tmp_path):
    need_rr()
    first, second = MPICH.compile("wildcards.c"), MPICH.compile("wildcards.c", "-O1")
    recorder = [MPIRR, "record", "-o", "rec"]
    result = MPICH.run(1, [*recorder, first, ":", "-n", "2", *recorder, second, "x"], cwd=tmp_path).expect(0)
    job = Job(MPICH, tmp_path, result)
    assert [rank["command"] for rank in job.json("info")["ranks"]] == [[str(first)], *[[str(second), "x"]] * 2]
    assert job.verify() == [f"rank {rank} matches: rr, exit 0" for rank in range(3)]


# MPICH 5.0.2 cannot start on PMI-2, with or without mpirr.
@pytest.mark.parametrize("mpi, version, mark", [(MPICH5_OFI, "1", "pmi_subversion=2"), (MVAPICH, "2", "cmd=fullinit")])
def test_pmi_1_2_and_pmi_2(mpi, version, mark, tmp_path):
    job = record(mpi, 2, [mpi.compile("wildcards.c")], tmp_path, env={"MPIR_CVAR_PMI_VERSION": version})
    assert mark in exchange(job) and "(vector,(0,2,1))" in exchange(job)
    job.expect_replay(1, "--engine", "rr")
    assert "served cmd=" in job.replay(1, "--startup").expect(0).stderr


@pytest.mark.parametrize("engine", ["rr", "calls"])
@pytest.mark.parametrize("mpi, request_name", [(MPICH, "cmd=get_maxes"), (INTEL, "cmd=fullinit")])
def test_srun_with_pmi2(slurm, mpi, request_name, engine, tmp_path):
    mpi = slurm.launching(mpi)
    env = {"I_MPI_PMI_LIBRARY": "libpmi2.so.0", "I_MPI_PMI": "pmi2"}
    job = record(mpi, 2, [mpi.compile("tour.c")], tmp_path, engine=engine, env=env)
    assert job.json("info")["launcher"] == "slurm" and request_name in exchange(job)
    job.expect_replay(1, "--engine", engine)
    spread = mpi.run(2, [MPIRR, "verify", "rec"], cwd=tmp_path).expect(0)
    assert sorted(spread.stdout.splitlines()) == [f"rank {rank} matches: {engine}, exit 0" for rank in (0, 1)]


@pytest.mark.parametrize("launcher, rank, others", [
    ("flux", "FLUX_TASK_RANK", {"FLUX_JOB_SIZE": 2, "FLUX_JOB_ID": "f2aK"}),
    ("pals", "PALS_RANKID", {"PMI_SIZE": 2, "PALS_APID": "7c1e"}),
])
def test_the_variables_of_flux_and_pals_are_recognised(launcher, rank, others, tmp_path):
    for number in (1, 0):
        mpirr("record", "--engine", "calls", "true", env={rank: number, **others}, cwd=tmp_path).expect(0)
    info = json.loads(mpirr("info", "--json", cwd=tmp_path).expect(0).stdout)
    assert (info["launcher"], info["size"], len(info["ranks"])) == (launcher, 2, 2)


@pytest.mark.parametrize("mpi, engine, shared", [(MPICH, "rr", True), (MPICH, "rr", False), (INTEL, "calls", False)])
def test_two_hosts(mpi, engine, shared, tmp_path):
    with two_hosts() as hosts:
        (tmp_path / "rec").mkdir()
        for host in hosts if not shared else []:
            (tmp_path / host.name).mkdir()
            host.run("mount", "--bind", tmp_path / host.name, tmp_path / "rec")
        job = record(launching_on(hosts, mpi, tmp_path), 2, [mpi.compile("wildcards.c")], tmp_path, engine=engine)

    for rank, host in enumerate(hosts if not shared else []):
        assert [path.name for path in (tmp_path / host.name).glob("rank-*")] == [f"rank-{rank}"]
        run(["cp", "-r", tmp_path / host.name / f"rank-{rank}", job.recording]).expect(0)
        shutil.rmtree(tmp_path / host.name)
    assert [rank["host"] for rank in job.json("info")["ranks"]] == ["alpha", "beta"]
    for rank in (0, 1):
        assert job.expect_replay(rank, "--engine", engine).stderr == ""
