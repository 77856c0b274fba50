"""Where a cluster's kernel, file system and launcher differ from a workstation's."""

import json
import struct
from dataclasses import replace

import pytest

from harness import MPICH, MPIRR, OPEN_MPI, compile_plain, mpirr, need_program, need_rr, record, run

FLOCK = [73]
# What mpirr uses of later kernels: pidfd_open, pidfd_getfd, Landlock's three, and a mode of userfaultfd. glibc's own
# calls stay, as rr cannot replay what a filter from outside has refused to the rank.
SINCE_LINUX_4_18 = [434, 438, 444, 445, 446, 323]


def lacking(calls):
    return [compile_plain("lacking.c"), ",".join(map(str, calls))]


@pytest.mark.parametrize("calls, engine", [(FLOCK, "rr"), (SINCE_LINUX_4_18, "rr"), (SINCE_LINUX_4_18, "calls")],
                         ids=["no locks", "old kernel, rr", "old kernel, calls"])
def test_recording_and_replaying_without_some_system_calls(calls, engine, tmp_path):
    mpi = replace(MPICH, start=(*lacking(calls), MPICH.tool("mpiexec")))
    job = record(mpi, 2, [MPICH.compile("wildcards.c")], tmp_path, engine=engine)
    replay = run([*lacking(calls), MPIRR, "replay", "rec", "-r", 1, "--engine", engine], cwd=tmp_path).expect(0)
    assert replay.stdout == job.output(1)


def test_doctor_says_what_an_old_kernel_lacks_and_tries_the_given_directory(tmp_path):
    need_rr()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "mpiexec").write_text(f'#!/bin/sh\nexec {MPICH.tool("mpiexec")} "$@"\n')
    (tmp_path / "bin" / "mpiexec").chmod(0o755)
    result = run([*lacking(SINCE_LINUX_4_18), MPIRR, "doctor", "-o", tmp_path / "not yet" / "rec", "--json"],
                 cwd="/proc", env={**MPICH.env, "PATH": tmp_path / "bin", "MPIRR_RR": need_program("rr")})
    checks = {check["subject"]: check for check in json.loads(result.expect(0).stdout)["checks"]}
    assert checks["kernel"]["health"] == "limited" and "without Landlock" in checks["kernel"]["text"]
    assert checks["disk"]["text"].startswith(f"{tmp_path} has ") and checks["mpi"]["health"] == "ok"
    assert [path.name for path in tmp_path.iterdir()] == ["bin"]


def test_rr_replays_requests_that_write_memory_unannounced(tmp_path):
    lustre = compile_plain("stripes.c", "-DLUSTRE", "-shared", "-fPIC")
    job = record(MPICH, 1, [MPICH.compile("stripes.c", lustre)], tmp_path)
    block, *others, _ = map(int, job.output(0).split())
    assert block > 0 and others == [block, block]
    job.expect_replay(0, "--engine", "rr")


def test_open_mpis_own_persistent_collectives(tmp_path):
    job = record(OPEN_MPI, 2, [OPEN_MPI.compile("extensions.c")], tmp_path, engine="calls")
    assert job.expect_replay(1).messages() == []
    job.expect_rerun()


def test_pals_gives_the_size_in_a_file(tmp_path):
    (tmp_path / "apinfo").write_bytes(struct.pack("i3Ni2Ni2Ni", 5, 0, 0, 0, 0, 0, 0, 1, 0, 0, 3))
    env = {"PALS_APID": "7c1e", "PALS_APINFO": tmp_path / "apinfo", "PALS_RANKID": 2, "PALS_LOCAL_SIZE": 1}
    mpirr("record", "--engine", "calls", "true", env=env, cwd=tmp_path).expect(0)
    info = json.loads(mpirr("info", "--json", cwd=tmp_path).expect(0).stdout)
    assert (info["launcher"], info["size"]) == ("pals", 3)


def test_a_job_under_slurms_plugin_for_cray_is_slurms(slurm, tmp_path):
    recorder = [MPIRR, "record", "--engine", "calls", "-o", "rec", "printenv", "PALS_RANKID"]
    result = run([*slurm.enter, "srun", "--mpi=cray_shasta", "-n", 2, *recorder], cwd=tmp_path).expect(0)
    assert sorted(result.stdout.split()) == ["0", "1"]
    info = json.loads(mpirr("info", "--json", "rec", cwd=tmp_path).expect(0).stdout)
    assert (info["launcher"], info["size"], len(info["ranks"])) == ("slurm", 2, 2)
