"""mpirr pack, and what every command does with a pack, a hostile one included."""

import hashlib
import io
import json
import os
import shutil
import signal
import subprocess
import tarfile

import pytest

from harness import MPICH, MPIRR, OPEN_MPI, PROGRAMS, Running, mpirr, need_program, record, run, wait_until
from harness.source_marks import marked_line

SECRETS = {"GITHUB_TOKEN": "first-of-the-hidden", "MIRROR": "https://me:second-of-the-hidden@localhost/"}
CRASH = marked_line("travels.c", "crash")


def digests(directory):
    return {path: hashlib.md5(path.read_bytes()).digest() for path in directory.rglob("*") if path.is_file()}


def plain_tar(pack):
    return subprocess.run([need_program("zstd"), "-dc", pack], capture_output=True, check=True).stdout


def record_travels(mpi, origin, engine, *inputs):
    """A crash in a library of the program's own, whose debug information is in a file beside it."""
    source = PROGRAMS / "travels.c"
    for command in (["gcc", "-g", "-shared", "-fPIC", "-DLIBRARY", source, "-o", "libmix.so"],
                    ["objcopy", "--only-keep-debug", "libmix.so", "libmix.debug"],
                    ["objcopy", "--strip-debug", "--add-gnu-debuglink=libmix.debug", "libmix.so"],
                    [mpi.tool("mpicc"), "-g", source, "-o", "app", "-L.", "-lmix", f"-Wl,-rpath,{origin}"]):
        run(command, cwd=origin).expect(0)
    (origin / "input").write_text("a small input\n")
    return record(mpi, 2, ["./app", "input", *inputs], origin, engine=engine, status=None,
                  env={"CRASH": 1, "UNITS": "furlongs", **SECRETS})


@pytest.fixture(scope="module", params=[(MPICH, "rr"), (OPEN_MPI, "calls")], ids=["rr", "calls"])
def travelled(request, tmp_path_factory):
    """A pack of rank 1 whose originals are all gone, with what that rank printed."""
    mpi, engine = request.param
    origin, abroad = tmp_path_factory.mktemp("origin"), tmp_path_factory.mktemp("far away é")
    with open(origin / "large", "w") as large:
        large.write("an input too large to store\n")
        large.truncate(65 << 20)
    job = record_travels(mpi, origin, engine, "large")
    before = digests(job.recording)
    pack = abroad / "the bug.tar.zst"
    packing = job.mpirr("pack", "-r", 1, "-o", pack).expect(0)
    assert digests(job.recording) == before
    output = job.output(1)
    assert "too large" in output and "furlongs" in output
    shutil.rmtree(origin)
    return pack, engine, output, packing


def test_a_pack_replays_after_the_originals_are_gone(travelled):
    pack, engine, output, packing = travelled
    assert "warning" not in packing.stderr and "memory" in packing.stderr, repr(packing)
    assert pack.stat().st_mode & 0o777 == 0o600
    for way in {engine, "calls"}:
        assert mpirr("replay", pack.name, "--engine", way, cwd=pack.parent).expect(139).stdout == output


def test_a_pack_explains_itself_with_source_lines(travelled):
    pack = travelled[0]
    own, _, whole = mpirr("why", pack.name, cwd=pack.parent).expect(0).stdout.partition("the whole recording showed")
    assert CRASH in own and "mpirr debug 'the bug.tar.zst' -r 1" in own
    assert "rank 0: MPI_Barrier" in whole
    calls = mpirr("log", pack, "-r", 1).expect(0).stdout
    assert any("MPI_Allreduce" in line and "travels.c:" in line for line in calls.splitlines())


def test_a_pack_debugs_with_symbols(travelled):
    need_program("gdb")
    pack = travelled[0]
    session = mpirr("debug", pack, "--at", "end", "--", "-batch", "-ex", "bt", "-ex", "print crash").expect(0)
    assert CRASH in session.stdout and " in main (argc=3" in session.stdout, repr(session)
    assert "$1 = 1" in session.stdout, repr(session)


def test_secrets_are_left_out_where_the_engine_allows(travelled, tmp_path):
    pack, engine, output, packing = travelled
    assert all(name in packing.stderr for name in SECRETS) and "hidden" not in packing.stderr
    assert ("an rr trace holds the whole environment" in packing.stderr) == (engine == "rr")
    again = tmp_path / "calls.tar.zst"
    mpirr("pack", pack, "--engine", "calls", "-o", again).expect(0)
    content = plain_tar(again)
    assert b"UNITS=furlongs" in content and b"of-the-hidden" not in content and b"rank-1/rr/" not in content
    assert "rank 1 matches: calls" in mpirr("verify", again, may_fall_back=True).expect(0).stdout


def test_a_program_rebuilt_before_packing_is_taken_from_the_trace(tmp_path):
    job = record_travels(MPICH, tmp_path, "rr")
    for name in ("app", "libmix.so"):
        (tmp_path / name).unlink()
        shutil.copy("/bin/true", tmp_path / name)
    assert "warning" not in job.mpirr("pack", "-r", 1, "-o", "bug.tar.zst").expect(0).stderr
    assert mpirr("replay", "bug.tar.zst", "--engine", "calls", cwd=tmp_path).expect(139).stdout == job.output(1)
    assert "rank 0: MPI_Barrier at travels.c:" in mpirr("why", "bug.tar.zst", cwd=tmp_path).expect(0).stdout


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A job whose ranks share a file's memory, and a pack of both."""
    job = record(OPEN_MPI, 2, [OPEN_MPI.compile("shared_file.c"), "board"], tmp_path_factory.mktemp("shared"),
                 engine="calls", env=SECRETS)
    job.mpirr("pack", "--keep-secrets", "-o", "all.tar.zst").expect(0)
    return job, job.cwd / "all.tar.zst"


def test_identical_files_are_stored_once_and_secrets_kept_on_request(shared):
    content = plain_tar(shared[1])
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        assert [member.islnk() for member in tar if member.name.endswith("/libc.so.6")] == [False, True]
        assert f"host      {os.uname().nodename}" in tar.extractfile("all/about.txt").read().decode()
    assert b"first-of-the-hidden" in content


def test_memory_shared_with_a_rank_that_stays_behind_is_still_known(shared):
    job, _ = shared
    job.mpirr("pack", "-r", 0, "-o", "one.tar.zst").expect(0)
    packed = json.loads(mpirr("info", "--json", job.cwd / "one.tar.zst").expect(0).stdout)["ranks"]
    assert [rank["shared_memory"] for rank in packed] == [job.json("info")["ranks"][0]["shared_memory"]]
    assert "with rank 1" in packed[0]["shared_memory"][0]


def test_a_failed_pack_leaves_an_earlier_file_alone(shared, tmp_path):
    job, _ = shared
    shutil.copy(shared[1], tmp_path / "old")
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 2000; exec "$@"', "sh", MPIRR]
    run([*limited, "pack", job.recording, "-o", "old"], cwd=tmp_path).expect_refusal("cannot write old", "too large")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [shared[1].read_bytes()]
    job.mpirr("pack").expect_refusal("-o bug.tar.zst")
    job.mpirr("pack", "-o", tmp_path).expect_refusal("is a directory")


def test_nothing_stays_unpacked_after_a_kill(shared, tmp_path):
    scratch, fifo = tmp_path / "scratch", tmp_path / "nobody reads"
    scratch.mkdir()
    os.mkfifo(fifo)
    with Running([MPIRR, "timeline", shared[1], "-o", fifo], env={"TMPDIR": scratch}) as running:
        wait_until(lambda: list(scratch.glob("*/all/rank-1/start.json")), "the unpacking")
        os.killpg(running.process.pid, signal.SIGKILL)
        running.expect_no_survivors()
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("damage", ["cut", "flipped", "last byte", "text", "empty"])
def test_a_damaged_pack_is_refused(shared, tmp_path, damage):
    data = bytearray(shared[1].read_bytes())
    if damage in ("flipped", "last byte"):
        data[len(data) // 2 if damage == "flipped" else -1] ^= 4
    (tmp_path / "bad").write_bytes({"cut": data[:99999], "text": b"no pack at all\n", "empty": b""}.get(damage, data))
    mpirr("info", "bad", cwd=tmp_path).expect_refusal("bad is damaged before offset")


def header(name, kind=tarfile.REGTYPE, target="", size=0):
    member = tarfile.TarInfo(name)
    member.type, member.linkname, member.size = kind, target, size
    return member.tobuf(tarfile.GNU_FORMAT)


HOSTILE = {
    "parent": (lambda outside: header("a/../../../outside/new"), "lies outside it"),
    "absolute": (lambda outside: header(f"{outside}/new"), "lies outside it"),
    "symlink": (lambda outside: header("a", tarfile.SYMTYPE, str(outside)) + header("a/new"), "symbolic link"),
    "hard link": (lambda outside: header("a", tarfile.LNKTYPE, f"{outside}/own"), "lies outside it"),
    "device": (lambda outside: header("a", tarfile.CHRTYPE), "special file"),
    "fifo": (lambda outside: header("a", tarfile.FIFOTYPE), "special file"),
    "twice": (lambda outside: header("a") + header("a"), "File exists"),
    "deep": (lambda outside: header("a/" * 100 + "b"), "directories deep"),
    "huge": (lambda outside: header("a", size=1 << 50), "unpacks to more than 64.0 GiB"),
    "padded": (lambda outside: header("a") + bytes(32 << 20), "belong to no file"),
    "escape": (lambda outside: header("../\x1b[2J"), "\\x1b[2J"),
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_a_hostile_pack_is_refused_and_writes_nothing(tmp_path, kind):
    scratch, outside = tmp_path / "scratch", tmp_path / "outside"
    scratch.mkdir()
    outside.mkdir()
    (outside / "own").write_text("mine")
    make, refusal = HOSTILE[kind]
    subprocess.run([need_program("zstd"), "-qo", tmp_path / "bad"], input=make(outside) + bytes(1024), check=True)
    mpirr("info", tmp_path / "bad", env={"TMPDIR": scratch}).expect_refusal(refusal)
    assert not list(scratch.iterdir())
    assert [(path.name, path.read_text(), path.stat().st_nlink) for path in outside.iterdir()] == [("own", "mine", 1)]
