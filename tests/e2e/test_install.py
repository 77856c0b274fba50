"""The installation and the packages, made from the build tree and used elsewhere."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, MPICH, MPIRR, PROGRAMS, SOURCE, mpirr, need_program, need_rr, run
from harness.races import race_program

NOBODY = 65534 if os.geteuid() == 0 else None


@pytest.fixture(scope="module")
def top():
    """Unlike pytest's own directories, it is open to the user without root."""
    with tempfile.TemporaryDirectory(prefix="mpirr test ") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture(scope="module")
def installed(top):
    run(["cmake", "--install", BUILD, "--prefix", top / "first"]).expect(0)
    return (top / "first").rename(top / "moved here")


def package(top, generator, pattern):
    run(["cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", top / generator]).expect(0)
    [path] = (top / generator).glob(pattern)
    return path


@pytest.fixture(scope="module")
def tarball(top):
    run(["tar", "xf", package(top, "TGZ", "mpirr-*.tar.gz")], cwd=top).expect(0)
    [prefix] = top.glob("mpirr-*")
    return prefix


@pytest.fixture(scope="module")
def deb(top):
    for tool in ("dpkg-shlibdeps", "file"):
        need_program(tool)
    path = package(top, "DEB", "mpirr_*.deb")
    needs = run(["dpkg-deb", "--field", path, "Depends"]).expect(0).stdout
    assert "libarchive" in needs and not re.search(r"mpi|\brr\b", needs), needs
    run(["dpkg-deb", "--extract", path, top / "root"]).expect(0)
    return top / "root" / "usr"


class User:
    """Somebody without root, in a directory of their own, with an installed mpirr."""

    def __init__(self, top, prefix):
        self.mpirr = prefix / "bin" / "mpirr"
        self.home = Path(tempfile.mkdtemp(dir=top))
        shutil.copy(MPICH.compile("wildcards.c"), self.home / "app")
        if NOBODY:
            os.chown(self.home, NOBODY, NOBODY)

    def run(self, *command, **env):
        return run(command, cwd=self.home, user=NOBODY, env={**MPICH.env, "HOME": self.home, "TMPDIR": None, **env})

    def record(self, name, *options, **env):
        """Returns the launcher's result, and what rank 1 printed."""
        launcher = MPICH.launcher(2, "-prepend-rank")
        result = self.run(*launcher, self.mpirr, "record", "-o", name, *options, "./app", **env)
        # Hydra labels each piece that it reads, and a piece may be part of a line.
        pieces = re.findall(r"\[(\d)\] ([^[]*)", result.expect(0).stdout)
        output = "".join(text for rank, text in pieces if rank == "1")
        assert "rank 1 of 2 has pid" in output, repr(result)
        return result, output

    def replay(self, name, engine):
        return self.run(self.mpirr, "replay", name, "-r", 1, "--engine", engine).expect(0).stdout


@pytest.mark.parametrize("origin", ["installed", pytest.param("tarball", marks=pytest.mark.slow),
                                    pytest.param("deb", marks=pytest.mark.slow)])
def test_a_user_without_root_records_and_replays(request, top, origin):
    need_rr()
    prefix = request.getfixturevalue(origin)
    user = User(top, prefix)
    result, output = user.record("rec", "--engine", "rr")
    is_buffered = "SYSCALLBUF_FLUSH" in run(["rr", "dump", user.home / "rec/rank-1/rr"]).expect(0).stdout
    assert result.stderr.count("rr has no system call buffer here") == (0 if is_buffered else 1)
    assert user.replay("rec", "rr") == user.replay("rec", "calls") == output
    assert os.fsencode(BUILD / "lib") not in (user.home / "rec" / "rank-1" / "journal").read_bytes()
    assert run([user.mpirr, "--version"]).expect(0).stdout == mpirr("--version").stdout
    assert (prefix / "share/doc/mpirr/copyright").read_text() == (SOURCE / "LICENSE").read_text()


def test_a_user_without_root_has_the_buffer_and_threads_that_block_in_it(top, installed):
    need_rr()
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("this kernel gives users no perf event at all")
    user = User(top, installed)
    shutil.copy(MPICH.compile("piped_threads.c", "-pthread"), user.home / "app")
    _, output = user.record("rec", "--engine", "rr")
    assert "SYSCALLBUF_ABORT_COMMIT" in run(["rr", "dump", user.home / "rec/rank-1/rr"]).expect(0).stdout
    assert user.replay("rec", "rr") == output


def test_a_user_without_root_keeps_the_traces_of_a_job_that_crashed(top, installed):
    need_rr()
    user = User(top, installed)
    shutil.copy(MPICH.compile("endings.c"), user.home / "app")
    user.run(*MPICH.launcher(2), user.mpirr, "record", "-o", "rec", "./app", "segv")
    lines = sorted(user.run(user.mpirr, "verify", "rec", "--engine", "rr").expect(0).stdout.splitlines())
    assert lines[0].startswith("rank 0 matches: rr") and lines[1] == "rank 1 matches: rr, SIGSEGV"


def test_a_pack_brings_the_libraries_that_rr_could_only_name(top, installed):
    """A user may not make hard links to root's files, so the trace has their paths."""
    need_rr()
    user = User(top, installed)
    library = top / "libm.so.6"
    shutil.copy(re.search(r"=> (\S*/libm.so.6)", run(["ldd", MPIRR]).stdout)[1], library)
    _, output = user.record("rec", "--engine", "rr", LD_LIBRARY_PATH=top)
    user.run(user.mpirr, "pack", "rec", "-r", 1, "-o", "bug.tar.zst").expect(0)
    library.unlink()
    shutil.rmtree(user.home / "rec")
    assert user.replay("bug.tar.zst", "rr") == output


def test_without_rr_the_journal_is_used(top, installed):
    user = User(top, installed)
    result, output = user.record("rec", MPIRR_RR="/nonexistent/rr")
    assert "/nonexistent/rr" in result.stderr
    assert user.replay("rec", "calls") == output


def subcommands():
    return re.findall(r"^  ([a-z]+)  ", mpirr("--help").expect(0).stdout.partition("Examples:")[0], re.M)


def options_of(subcommand):
    text, _, examples = mpirr(subcommand, "--help").expect(0).stdout.partition("Examples:")
    assert f"mpirr {subcommand}" in examples
    return re.findall(r"^ +(?:-\w, *)?(--[a-z-]+)", text, re.M)


def test_the_man_page_has_every_subcommand_and_option(installed):
    page = run([need_program("groff"), "-man", "-ww", "-Tascii", "-P-cbou", installed / "share/man/man1/mpirr.1"])
    assert page.expect(0).stderr == "" and {"record", "pack"} < set(subcommands())
    words = set(re.findall(r"[a-z-]+", page.stdout))
    assert {word for name in subcommands() for word in (name, *options_of(name))} <= words


def test_bash_completes_subcommands_options_and_engines(installed):
    def complete(*words):
        script = ('. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _mpirr "$1" "${@: -1}" "${@: -2:1}"; '
                  'echo "${COMPREPLY[@]}"')
        completion = installed / "share/bash-completion/completions/mpirr"
        return run(["bash", "-c", script, completion, installed / "bin/mpirr", *words]).expect(0).stdout.split()

    assert complete("re") == ["record", "replay", "rerun"]
    assert complete("replay", "--") == options_of("replay")
    assert complete("record", "--engine", "c") == ["calls"]
    assert complete("record", "--engine", "") == [*complete("replay", "--engine", ""), "order"]
    assert complete("record", "--", "./app", "--") == complete("replay", "") == []


def test_the_cmake_helper_keeps_and_explains_only_what_fails(top, installed):
    build = top / "user's build"
    run(["cmake", "-S", PROGRAMS / "project", "-B", build, f"-DCMAKE_PREFIX_PATH={installed}",
         f"-DERRORS={MPICH.compile('check/errors.c')}", f"-DRACY={race_program(MPICH, 'reused_buffer.c')[1]}",
         f"-DENDINGS={MPICH.compile('endings.c')}", f"-DMPIEXEC_EXECUTABLE={MPICH.tool('mpiexec')}"]).expect(0)
    tests = run(["ctest", "--output-on-failure"], cwd=build, env=MPICH.env)
    assert "4 tests failed out of 7" in tests.stdout, repr(tests)
    crash, hang, racy, unsound = sorted((build / "mpirr-recordings").iterdir())
    assert "type-mismatch" in (unsound / "check.txt").read_text() and "type-mismatch" in tests.stdout
    assert json.loads(mpirr("why", "--json", crash).stdout)["cause"] == "signal"
    # On a slow machine the time may be over before the ranks reach their deadlock.
    assert json.loads(mpirr("why", "--json", hang).stdout)["cause"] in ("deadlock", "timeout")
    assert "reads its buffer late" in tests.stdout
    for recording in (crash, hang, racy):
        why = (recording / "why.txt").read_text()
        assert "mpirr debug" in why and why in tests.stdout
