"""Where a cluster's kernel, file system and launcher differ from a workstation's."""

import json
import re
import shutil
import struct
from dataclasses import replace

import pytest

from harness import BUILD, MPICH, MPICH5_OFI, MPIRR, OPEN_MPI, compile_plain, mpirr, need_program, need_rr, record, run
from harness.requirements import unavailable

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
    assert checks["kernel"]["health"] == "limited" and checks["kernel"]["text"].count("without") == 3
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


@pytest.mark.parametrize("way, status", [("mpi-abort", 7), ("segv", 139), ("late", 0)])
def test_every_trace_outlives_an_ending_under_slurms_pmix(slurm, way, status, tmp_path):
    mpi = replace(OPEN_MPI, family="mpich", start=(*slurm.enter, "srun", "--mpi=pmix"))
    job = record(mpi, 2, [OPEN_MPI.compile("endings.c"), way], tmp_path, status=None)
    assert (job.result.status == 0) == (status == 0), job.result
    job.expect_replay(1, "--engine", "rr", status=status)
    job.expect_replay(0, "--engine", "rr", status=job.json("info")["ranks"][0]["status"])
    assert job.json("why")["culprits"] == ([1] if status else [])


def test_doctor_finds_crays_library_and_gives_pals_none_of_hydras_options(tmp_path):
    for folder in ("bin", "lib"):
        (tmp_path / folder).mkdir()
    [library] = re.findall(r"=> (\S*/libmpich\S*)", run(["ldd", MPICH.compile("wildcards.c")]).stdout)
    shutil.copy(library, tmp_path / "lib/libmpi_gnu_123.so.12")
    (tmp_path / "lib/libmpi.so").symlink_to("libmpi_gnu_123.so.12")
    (tmp_path / "bin/mpiexec").write_text(
        f'#!/bin/sh\n[ "$1 $3" = "-n --ppn" ] && shift 4 && exec {MPICH.tool("mpiexec")} -n 2 "$@"\n')
    (tmp_path / "bin/mpiexec").chmod(0o755)
    env = {**MPICH.env, "PATH": tmp_path / "bin", "CRAY_MPICH_DIR": tmp_path, "MPIRR_RR": "/nonexistent"}
    checks = json.loads(mpirr("doctor", "--json", cwd=tmp_path, env=env).stdout)["checks"]
    assert [check["health"] for check in checks if check["subject"] == "mpi"] == ["ok"], checks


@pytest.mark.parametrize("engine", ["rr", "calls"])
def test_the_standard_abi(engine, tmp_path):
    mpi = MPICH5_OFI
    mpi.tool("mpiexec")
    if not (BUILD / "lib/mpirr/libmpirr_standard.so").exists():
        unavailable("mpirr was built without the standard ABI's header")
    program = compile_plain("calls/families.c" if engine == "calls" else "tour.c", "-pthread", "-DMPI_ABI",
                            f"-I{mpi.prefix}/include", f"-L{mpi.prefix}/lib", f"-Wl,-rpath,{mpi.prefix}/lib",
                            "-lmpi_abi")
    job = record(mpi, 2, [program], tmp_path, engine=engine)
    for way in {engine, "calls"}:
        assert job.expect_replay(1, "--engine", way).messages() == []
    job.expect_rerun()
