"""`mpirr check` on jobs that end well. Besides these, the harness has it check every other such job."""

import json

import pytest

from harness import DEBIAN, MPICH, OPEN_MPI, record
from harness.source_marks import line_of, marked_line

SOURCE = "check/errors.c"


def check(mpi, case, cwd, status, engine="order"):
    job = record(mpi, 3, [mpi.compile(SOURCE), case], cwd, engine=engine, is_sound=False)
    return job, json.loads(job.mpirr("check", "--json").expect(status).stdout)["findings"]


@pytest.mark.parametrize("mpi, case, kind, mark, ranks, words", [
    (MPICH, "both_send", "hidden-deadlock", "both_send", [0, 1, 2], "does not buffer"),
    (OPEN_MPI, "both_wait", "hidden-deadlock", "both_wait", [0, 1, 2], "does not buffer"),
    (MPICH, "both_wait", "hidden-deadlock", "both_wait", [0, 1, 2], "does not buffer"),
    (MPICH, "early_root", "hidden-deadlock", None, [0, 1], "makes a collective wait"),
    (OPEN_MPI, "skipped", "skipped-collective", "skipped", [0, 1], "skipped by rank 0"),
    (MPICH, "operations", "collective-mismatch", "operations", [2], "MPI_MAX"),
    (MPICH, "root_type", "type-mismatch", "root_type", [0, 1, 2], "sends MPI_INT"),
    (OPEN_MPI, "shares", "collective-mismatch", "shares", [0, 1, 2], "4 bytes fewer"),
    (OPEN_MPI, "types", "type-mismatch", "types", [0, 1], "{MPI_INT, MPI_FLOAT}"),
    (MPICH, "changed_small", "changed-send-buffer", "changed", [0], "MPI_Isend"),
    (OPEN_MPI, "changed_small", "changed-send-buffer", "changed", [0], "MPI_Isend"),
    (MPICH, "changed_large", "changed-send-buffer", "changed", [0], "MPI_Isend"),
    (MPICH, "overlap", "overlapping-receives", "overlap", [0], "still to fill"),
    (MPICH, "overrun", "buffer-overrun", "overrun", [1], "128 bytes"),
    (OPEN_MPI, "unreceived", "unreceived-message", "unreceived", [0, 2], "tag 9"),
    (MPICH, "unwaited", "incomplete-request", "unwaited", [0], "MPI_Isend"),
    (OPEN_MPI, "unwaited", "incomplete-request", "unwaited", [0], "MPI_Isend"),
    (OPEN_MPI, "unfenced", "epoch", "put", [0], "no fence"),
    (MPICH, "outside", "outside-window", "put", [0], "to byte 12"),
], ids=lambda value: str(value) if not isinstance(value, list) else "")
def test_an_error_is_named_with_its_line(mpi, case, kind, mark, ranks, words, tmp_path):
    job, [finding] = check(mpi, case, tmp_path, 1)
    assert (finding["kind"], finding["severity"], finding["ranks"]) == (kind, "error", ranks), finding
    assert words in finding["text"] and finding["call"] > 0
    assert mark is None or line_of(finding["location"]) == marked_line(SOURCE, mark)
    why = job.json("why")
    assert why["cause"] == "ok" and "an error in the use of MPI" in why["summary"]
    assert [lead["text"] for lead in why["leads"]] == [finding["text"]]


@pytest.mark.parametrize("mpi", DEBIAN)
@pytest.mark.parametrize("case, notes", [
    ("leaks", {("leak", "leaked_communicator"), ("leak", "leaked_type")}),
    ("rivals", {("race", "rivals")}),
    ("any_of_two", {("race", "any_of_two")}),
    ("in_turn", set()),
    ("alike", set()),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_sound_program_gets_only_the_notes_that_are_true(mpi, case, notes, tmp_path):
    _, findings = check(mpi, case, tmp_path, 0)
    assert sorted((finding["kind"], line_of(finding["location"])) for finding in findings) == sorted(
        (kind, marked_line(SOURCE, mark)) for kind, mark in notes), findings


def test_a_cycle_through_a_wildcard_is_no_deadlock(tmp_path):
    _, findings = check(MPICH, "detour", tmp_path, 0)
    assert [finding["kind"] for finding in findings] == ["race"]


def test_the_command_of_a_finding_goes_to_its_call(tmp_path):
    job, [finding] = check(MPICH, "overlap", tmp_path, 1, engine="rr")
    text = job.mpirr("check").expect(1).stdout
    assert finding["command"] in text and text.splitlines()[-1] == "1 error, 0 notes."
    shown = job.mpirr("debug", *finding["command"].split()[3:], "--", "-batch").expect(0)
    assert marked_line(SOURCE, "overlap") in shown.stdout, repr(shown)
