"""`mpirr diff`, and the data that `log` shows."""

import json

import pytest

from harness import MPICH, mpirr, record
from harness.source_marks import line_of, marked_line

SOURCE = "why/causes.c"


def run_of(name, cwd, *arguments, engine="calls", ranks=3, **env):
    (cwd / name).mkdir()
    return record(MPICH, ranks, [MPICH.compile(SOURCE, "-pthread", "-lm"), *arguments], cwd / name, engine=engine,
                  env=env, status=None)


def diff(good, bad, status=1):
    return json.loads(mpirr("diff", good.recording, bad.recording, "--json").expect(status).stdout)


@pytest.mark.parametrize("engine", ["calls", "order"])
def test_an_order_of_messages_is_found_behind_other_data(engine, tmp_path):
    good = run_of("good", tmp_path, "rounds", engine=engine)
    bad = run_of("bad", tmp_path, "rounds", engine=engine, BAD="1")
    found = diff(good, bad)
    first, cause = found["first"], found["causes"][0]
    assert (first["rank"], line_of(first["location"])) == (0, marked_line(SOURCE, "result"))
    assert (f"element 0 is 2 in {good.recording}, and 11 in" in first["text"]) == (engine == "calls"), first
    assert (cause["kind"], line_of(cause["callers"][0])) == ("order", marked_line(SOURCE, "first_round"))
    assert "took rank 2's message" in cause["text"]


def test_another_order_and_other_polls_that_changed_nothing_are_passed_over(tmp_path):
    one, other = run_of("one", tmp_path, "reports", "1"), run_of("other", tmp_path, "reports", "1", SWAP="1")
    sources = [[call["matched"]["peer"] for call in job.json("log", "-r", 0) if call["function"] == "MPI_Recv"]
               for job in (one, other)]
    assert sources == [[1, 2], [2, 1]]
    assert diff(one, other, 0)["first"] is None


def test_an_input_is_found_and_data_is_shown_by_its_type(tmp_path):
    good, bad = run_of("good", tmp_path, "reports", "1.5"), run_of("bad", tmp_path, "reports", "-2e300", SWAP="1")
    found = diff(good, bad)
    assert (found["first"]["rank"], line_of(found["first"]["location"])) == (1, marked_line(SOURCE, "report"))
    assert "element 1 is 1.5 in" in found["first"]["text"] and "-2e+300 in" in found["first"]["text"]
    assert [cause["kind"] for cause in found["causes"] if cause["kind"] != "timing"] == ["input"]

    [number] = [call["number"] for call in good.json("log", "-r", 1) if call["function"] == "MPI_Send"]
    [sent] = good.json("log", "-r", 1, "--call", number, "--data")
    assert [(data["type"], data["values"]) for data in sent["data"]] == [
        ("{2 MPI_DOUBLE, 2 MPI_INT}", ["0.5", "1.5", "1", "0"])]
    assert "0: 0.5 1.5 1 0\n" in good.mpirr("log", "-r", 1, "--call", sent["number"], "--data").expect(0).stdout
    assert {call["rank"] for call in good.json("log", "-r", "0,2")} == {0, 2}
    assert "add --call" in good.mpirr("log", "--data").expect(125).stderr
    assert "no record of call 999999999" in good.mpirr("log", "--call", 999999999).expect(125).stderr


def test_what_no_order_or_input_explains_is_the_ranks_own_computing(tmp_path):
    good, bad = (run_of(value, tmp_path, "unsteady", engine="order", UNSEEN=value) for value in "12")
    found = diff(good, bad)
    assert found["first"]["rank"] == 2 and "own computing" in found["verdict"], found
    assert f"element 0 is 3 in {good.recording}, and 4 in" in found["first"]["text"]

    other = run_of("smaller", tmp_path, "unsteady", ranks=2, UNSEEN="1")
    assert "has 3 ranks" in mpirr("diff", good.recording, other.recording).expect(125).stderr
    assert "name two" in mpirr("diff", good.recording).expect(125).stderr
