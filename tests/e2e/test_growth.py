"""Memory that must not grow with the length of a job, nor with the ranks that a recording lacks."""

import ctypes
import json
import re

import pytest

from harness import MPICH, MPIRR, record, run

MOST_RANKS = 1 << 24


def within(megabytes, *arguments, **options):
    return run(["prlimit", f"--data={megabytes << 20}", MPIRR, *arguments], **options)


def test_timeline_matches_more_messages_than_fit_its_memory(tmp_path):
    count = 200_000
    record(MPICH, 1, [MPICH.compile("echoes.c"), count], tmp_path, engine="calls")
    within(32, "timeline", "rec", "-o", "timeline.json", cwd=tmp_path).expect(0)
    text = (tmp_path / "timeline.json").read_text()
    (tmp_path / "timeline.json").unlink()
    calls = re.findall(r'"ts":([\d.]+),"dur":[\d.]+,"cat":"mpi","name":"MPI_Sendrecv"', text)
    assert len(calls) == count
    assert re.findall(r'"ph":"s",.*"ts":([\d.]+),', text) == calls


def claim_size(manifest, size):
    envelope = json.loads(manifest.read_text())
    envelope["content"]["size"] = size
    content = json.dumps(envelope["content"], separators=(",", ":"), ensure_ascii=False).encode()
    checksum = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    checksum.restype = ctypes.c_uint64
    envelope["checksum"] = f"{checksum(content, ctypes.c_size_t(len(content))):016x}"
    manifest.write_text(json.dumps(envelope))


@pytest.fixture(scope="module")
def boastful(tmp_path_factory):
    job = record(MPICH, 2, [MPICH.compile("wildcards.c")], tmp_path_factory.mktemp("job"), engine="calls")
    for manifest in job.recording.glob("rank-*/start.json"):
        claim_size(manifest, MOST_RANKS)
    return job


@pytest.mark.parametrize("command, text", [
    (["info"], f"ranks 0-1 of {MOST_RANKS}"),
    (["why"], f"What ranks 2-{MOST_RANKS - 1} did"),
    (["log"], "MPI_Finalize"),
    (["timeline", "-o", "/dev/stdout"], "MPI_Finalize"),
    (["pack", "-o", "/dev/null"], "packed ranks 0-1"),
    (["verify", "-r", f"0-{MOST_RANKS - 1}"], "has no rank 2"),
])
def test_a_manifest_of_millions_of_ranks_costs_no_memory(boastful, command, text):
    result = within(32, *command, boastful.recording)
    assert text in result.stdout + result.stderr, repr(result)
