"""The portable tarball, for a user without root on an old system. scripts/try-portable prepares for these."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import PROGRAMS, run

ROOT = os.environ.get("MPIRR_TEST_OLD_ROOT")  # Of Debian 11, with the tarball in /tmp.
SYSROOT = os.environ.get("MPIRR_TEST_OLD_GLIBC")  # A conda environment with a compiler for glibc 2.28.
pytestmark = pytest.mark.skipif(not ROOT, reason="left to scripts/try-portable")

NOBODY = 65534
HOME = "/tmp/a user's: home"
LAUNCHERS = {"mpich": "mpiexec.mpich -n 2", "openmpi": "mpiexec.openmpi --oversubscribe --bind-to none -n 2"}
LOOPBACK = ["UCX_NET_DEVICES=lo", "FI_TCP_IFACE=lo", "HYDRA_IFACE=lo", "OMPI_MCA_btl_tcp_if_include=lo",
            "OMPI_MCA_oob_tcp_if_include=lo"]


def as_user(script, directory=HOME):
    words = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "env", f"HOME={HOME}", *LOOPBACK]
    start = 'cd "$0" && PATH=$PATH:/tmp/bin && '
    return run([PROGRAMS.parents[1] / "scripts/in-debian", "--keep", ROOT, "bullseye", *words, "bash", "-c",
                start + script, directory])


@pytest.fixture(scope="module")
def home():
    outside = Path(ROOT + HOME)
    shutil.rmtree(outside, ignore_errors=True)
    shutil.copytree(PROGRAMS, outside / "programs")
    os.chown(outside, NOBODY, NOBODY)
    as_user('tar xf /tmp/mpirr-*-portable.tar.gz && rm -rf /tmp/bin && mkdir /tmp/bin && '
            'ln -s "$PWD"/mpirr-*/bin/mpirr /tmp/bin').expect(0)
    assert len(list(outside.glob("mpirr-*"))) == 1
    return outside


@pytest.fixture
def place(home):
    outside = Path(tempfile.mkdtemp(dir=home))
    os.chown(outside, NOBODY, NOBODY)
    return f"{HOME}/{outside.name}"


def expect_all_engines(place, launcher, program):
    keep = """sh -c 'exec "$@" > "$0.${PMI_RANK:-$OMPI_COMM_WORLD_RANK}"'"""
    for engine in ("rr", "calls", "order"):
        result = as_user(f"{launcher} {keep} {engine} mpirr record --engine {engine} -o {engine}-rec {program}", place)
        assert len(result.expect(0).messages()) == 1, result
        output = Path(f"{ROOT}{place}/{engine}.1").read_text()
        assert re.search(r"\d", output)
        if engine == "order":
            assert "matches" in as_user(f"{launcher} mpirr rerun order-rec --ranks 1 -o full", place).expect(0).stderr
        command = "full" if engine == "order" else f"{engine}-rec --engine {engine}"
        replay = as_user(f"mpirr replay {command} -r 1", place).expect(0)
        assert (replay.stdout, replay.stderr) == (output, "")


@pytest.mark.parametrize("mpi", LAUNCHERS)
def test_all_engines_and_the_debugger_with_the_systems_mpi(mpi, place):
    as_user(f"mpicc.{mpi} -g ../programs/wildcards.c -o app", place).expect(0)
    expect_all_engines(place, LAUNCHERS[mpi], "./app")
    commands = "-batch -ex 'break received' -ex continue -ex continue -ex reverse-continue -ex 'print value'"
    for engine in ("rr", "calls"):
        first = Path(f"{ROOT}{place}/{engine}.1").read_text().splitlines()[1].split()[-1]
        assert f"$1 = {first}\n" in as_user(f"mpirr debug {engine}-rec -r 1 -- {commands}", place).expect(0).stdout
    as_user("mpirr pack rr-rec -r 1 -o bug.tar.zst && rm -r rr-rec && mpirr verify bug.tar.zst", place).expect(0)


def test_doctor_finds_its_own_rr_with_the_buffer(place):
    checks = json.loads(as_user("mpirr doctor --json", place).expect(0).stdout)["checks"]
    assert [check["health"] for check in checks if check["subject"] in ("rr", "mpi")] == ["ok"] * 3, checks


def test_lmod_loads_it(home):
    script = ('cp -r mpirr-* /tmp/bin/copy && . /usr/share/lmod/lmod/init/bash && '
              'module use /tmp/bin/copy/share/modulefiles && module load mpirr && command -v mpirr')
    assert as_user(script).expect(0).stdout == "/tmp/bin/copy/bin/mpirr\n"


def test_the_ranks_libraries_on_glibc_2_28(place):
    glibc = "/tmp/glibc-2.28"
    shutil.rmtree(ROOT + glibc, ignore_errors=True)
    shutil.copytree(f"{SYSROOT}/x86_64-conda-linux-gnu/sysroot/lib64", ROOT + glibc, symlinks=True)
    run([f"{SYSROOT}/bin/x86_64-conda-linux-gnu-gcc", "-g", PROGRAMS / "wildcards.c", "-o", f"{ROOT}{place}/app",
         "-I/opt/mpi/mpich5/include", "-L/opt/mpi/mpich5/lib", "-lmpi", "-Wl,--allow-shlib-undefined",
         f"-Wl,--disable-new-dtags,-rpath,{glibc}:/opt/mpi/mpich5/lib,--dynamic-linker,{glibc}/ld-2.28.so"]).expect(0)
    expect_all_engines(place, "/opt/mpi/mpich5/bin/mpiexec -n 2", "./app")
    assert b"/glibc-2.28/libc" in Path(f"{ROOT}{place}/calls-rec/rank-1/journal").read_bytes()
