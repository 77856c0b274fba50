"""Each file of a real recording, damaged in each way: a command gives its usual result, or names the damage."""

import contextlib
import json
import random
import re

import pytest

from harness import MPICH, compile_plain, record

READERS = [("info", "--json"), ("why",), ("log", "-r", 1), ("log", "-r", 1, "--pmi"), ("timeline", "-o", "/dev/stdout")]
REPLAY = ("replay", "-r", 1)
CHECKERS = [("verify", "-r", 1), ("pack", "-r", 1, "-o", "/dev/null")]  # These must notice all damage.

PARTIAL = "Part of the recording cannot be read."
FIRST_RECORD = 65536


def outcome(job, command):
    result = job.mpirr(*command)
    if command[0] == "info":
        result.stdout = re.sub(r'"bytes": \d+', '"bytes": 0', result.stdout)
    return result


def crashed_job(directory, engine, commands):
    """Returns the job, and what each command gives while its files are whole."""
    (directory / "input").write_text("the input\n")
    library = compile_plain("travels.c", "-shared", "-fPIC", "-DLIBRARY")
    job = record(MPICH, 2, [MPICH.compile("travels.c", library), "input"], directory, engine=engine, status=None,
                 env={"CRASH": 1})
    (directory / "input").unlink()
    usual = {command: outcome(job, command).expect(139 if command == REPLAY else 0) for command in commands}
    assert usual[REPLAY].stdout == job.output(1) and "the input" in job.output(1)
    return job, usual


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return crashed_job(tmp_path_factory.mktemp("calls"), "calls", [*READERS, REPLAY])


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    return crashed_job(tmp_path_factory.mktemp("rr"), "rr", [REPLAY])


def damaged_bytes(path, damage):
    data = bytearray(path.read_bytes())
    # The white space of a manifest says nothing, and most of a small journal is its unused slots.
    places = [offset for offset in range(FIRST_RECORD if path.name == "journal" else 0, min(len(data), 1 << 17))
              if not chr(data[offset]).isspace()]
    offset = random.Random(f"{path.parent.name} {len(path.name)} {damage}").choice(places)
    if damage == "cut":
        return data[:offset]
    if damage == "corrupted":
        data[offset] ^= 1
    elif path.name == "journal":
        data[8] += 1
    elif path.suffix == ".json":
        return json.dumps({**json.loads(data), "format": 3}).encode()
    else:
        data[:2] = b"99"
    return data


@contextlib.contextmanager
def damaged(path, damage):
    """Never writes to the file itself, which may be a hard link to one of the system's libraries."""
    data = None if damage == "missing" else damaged_bytes(path, damage)
    whole = path.rename(path.parents[2] / "whole")
    try:
        if data is not None:
            path.write_bytes(data)
        yield
    finally:
        whole.replace(path)


def expect_named(result, path, damage):
    result.expect(125)
    said = result.stderr + result.stdout
    assert f"{path.parent.name}/{path.name}" in said, repr(result)
    detail = {"missing": "missing|No such file", "too new": "newer mpirr|offset"}.get(damage, "offset")
    assert re.search(detail, said), repr(result)


def check(job, usual, path, damage):
    with damaged(path, damage):
        for command, expected in usual.items():
            result = outcome(job, command)
            if (result.status, result.stdout) != (expected.status, expected.stdout):
                expect_named(result, path, damage)
                if command[0] == "info":
                    sound, marked = json.loads(result.stdout)["ranks"]
                    assert sound == json.loads(expected.stdout)["ranks"][0] and path.name in marked["damage"]
                else:
                    assert expected.stdout.startswith(result.stdout) or result.stdout.startswith(PARTIAL), repr(result)
        for command in CHECKERS:
            expect_named(job.mpirr(*command), path, damage)


def cases(names, versioned):
    return [*((name, damage) for name in names for damage in ("cut", "corrupted", "missing")),
            *((name, "too new") for name in versioned)]


@pytest.mark.parametrize("name, damage", [
    case for case in cases(["start.json", "end.json", "journal", "data", "pmi", "stdout", "stacks", "input"],
                           ["start.json", "end.json", "journal"]) if case != ("end.json", "missing")])
def test_damage_to_a_calls_recording(calls, name, damage):
    job, usual = calls
    rank = job.recording / "rank-1"
    [stored_input] = [path for path in rank.glob("files/*") if path.read_bytes() == b"the input\n"]
    check(job, usual, stored_input if name == "input" else rank / name, damage)


@pytest.mark.parametrize("name, damage", cases(["version", "events", "data", "mmaps", "tasks", "program"], ["version"]))
def test_damage_to_an_rr_trace(traced, name, damage):
    job, usual = traced
    rank = job.recording / "rank-1"
    [program] = [path for path in rank.glob("files/*") if b"no units" in path.read_bytes()]
    check(job, usual, program if name == "program" else rank / "rr" / name, damage)


def test_a_rank_without_its_end_counts_as_never_closed(calls):
    job, usual = calls
    with damaged(job.recording / "rank-1" / "end.json", "missing"):
        assert "How rank 1 ended: the recording was never closed" in job.mpirr("why").expect(0).stdout
        assert job.mpirr("log", "-r", 1).expect(0).stdout == usual["log", "-r", 1].stdout
        assert job.replay(1).stdout == job.output(1)


@pytest.mark.parametrize("name", ["start.json", "journal"])
def test_the_ranks_after_a_damaged_one_are_still_shown(calls, name):
    job, _ = calls
    whole = job.mpirr("info").expect(0).stdout
    with damaged(job.recording / "rank-0" / name, "cut"):
        info = job.mpirr("info")
        info.expect_refusal("rank 0 cannot be read", f"rank-0/{name}")
        assert info.stdout.endswith(whole[whole.index("\n     1  "):]) and f"rank-0/{name}" in info.stdout
        if name == "start.json":
            job.mpirr("log").expect_refusal("rank-0/start.json", "name another rank with -r")
