"""What makes recording under rr slow, counted rather than timed."""

import re
import struct

import pytest

from harness import MPICH, MPICH5_OFI, OPEN_MPI, OPEN_MPI5, record, run

MIB = 1 << 20
MESSAGES = 24


def record_traffic(mpi, kind, count, cwd):
    job = record(mpi, 2, [mpi.compile("traffic.c"), kind, str(count)], cwd)
    job.expect_replay(1, "--engine", "rr")
    return job.recording / "rank-1" / "rr"


def dump(trace, *flags):
    text = run(["rr", "dump", *flags, trace]).expect(0).stdout
    if "SYSCALLBUF_FLUSH" not in text:
        pytest.skip("rr has no system call buffer here")
    return text


def stops(text, calls):
    """The results of those calls that were not buffered."""
    return [int(result, 16) for result in re.findall(f"SYSCALL: (?:{calls})' \\(state:EXITING.*\n *rax:(\\w+)", text)]


@pytest.mark.parametrize("mpi", [MPICH, OPEN_MPI, MPICH5_OFI])
def test_large_messages_pass_through_the_buffer(mpi, tmp_path):
    trace = record_traffic(mpi, "noise", MESSAGES, tmp_path)
    assert (trace / "data").stat().st_size > MESSAGES * MIB
    for rank, calls in enumerate(["sendto|sendmsg|writev", "recvfrom|recvmsg|readv"]):
        text = dump(tmp_path / "rec" / f"rank-{rank}" / "rr")
        assert stops(text, "execve")
        # One that finds the buffer full stops the rank, and so may one that loses the CPU.
        assert sum(size for size in stops(text, calls) if size < 2 * MIB) < MESSAGES * MIB * 3 / 4


def shrinkage(stream):
    """Each block starts with its size on disk and its own."""
    content, offset, size = stream.read_bytes(), 0, 0
    while offset < len(content):
        stored, own = struct.unpack_from("<II", content, offset)
        offset, size = offset + 8 + stored, size + own
    return size / len(content)


def test_what_compresses_well_takes_little_room(tmp_path):
    trace = record_traffic(MPICH, "runs", MESSAGES, tmp_path)
    assert shrinkage(trace / "data") > 8
    assert shrinkage(trace / "events") > 3


@pytest.mark.parametrize("mpi", [OPEN_MPI, OPEN_MPI5, MPICH5_OFI])
def test_few_failed_probes_stop_the_rank_or_read_the_cycle_counter(mpi, tmp_path):
    probes = 20_000
    text = dump(record_traffic(mpi, "probes", probes, tmp_path), "--syscallbuf")
    assert 0 < len(stops(text, "sched_yield")) < probes / 10
    assert text.count("rrcall_rdtsc") < probes / 10
