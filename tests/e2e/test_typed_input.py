"""Arguments as people type them, and text that must stay text."""

import json
import os

import pytest

from harness import MPICH, MPIRR, mpirr, run

AWKWARD = ["two words", "$(touch made)", "it's", '"', "é✓", "\x1b[2J", "line\nbreak", os.fsdecode(b"\xff\xfe"), ""]
NAME = "récord 'a' $HOME;✓"
LOCALES = [{"LC_ALL": name, "LANG": name} for name in ("C", "C.UTF-8", "tr_TR.ISO-8859-9")]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ü b")
    limits = ["--timeout", "01:30:00", "--max-size", "2 GiB", "--ranks", " 0, 1 - 2"]
    MPICH.run(3, [MPIRR, "record", "-o", f"{NAME}/", "--engine=calls", *limits, MPICH.compile("wildcards.c"), *AWKWARD],
              cwd=directory, env=LOCALES[2]).expect(0)
    return directory / NAME


@pytest.mark.parametrize("cwd, words, ranks", [
    ("..", [], [0, 1, 2]), ("..", [f"{NAME}/"], [0, 1, 2]), ("..", [f"./{NAME}//"], [0, 1, 2]), (".", [], [0, 1, 2]),
    (".", ["."], [0, 1, 2]), (".", ["rank-1/"], [1]), ("rank-2", ["."], [2]), ("rank-2", [], [2]),
    ("rank-2", [".."], [0, 1, 2])])
def test_a_recording_is_found_however_it_is_named(recording, cwd, words, ranks):
    info = json.loads(mpirr("info", "--json", *words, cwd=recording / cwd).expect(0).stdout)
    assert [rank["rank"] for rank in info["ranks"]] == ranks


@pytest.mark.parametrize("words", [["-r", "0, 2"], ["-r0,2"], ["--ranks=2 0"], ["-r", "0,", "2"], ["-r", "0", ",2"]])
def test_a_list_of_ranks_may_have_spaces(recording, words):
    timeline = mpirr("timeline", recording, *words, "-o", "/dev/stdout").expect(0).stdout
    assert {event["pid"] for event in json.loads(timeline)["traceEvents"]} == {1, 3}  # Perfetto reserves 0.


def test_the_locale_changes_nothing(recording):
    for command in (["info"], ["why"], ["log", "-r", 1], ["replay", "-r", 1]):
        [output] = {mpirr(*command, recording, env=locale).expect(0).stdout for locale in LOCALES}
        assert output


def test_printed_commands_read_back_as_the_same_words(recording):
    def words_of(line):
        assert line.isprintable()
        return run(["bash", "-c", f"printf '%s\\0' {line}"], cwd=recording).expect(0).stdout.split("\0")[:-1]

    assert words_of(mpirr("info", recording).expect(0).stdout.splitlines()[0])[2:] == AWKWARD
    assert words_of(mpirr("why", recording).expect(0).stdout.splitlines()[-1])[:3] == ["mpirr", "debug", str(recording)]
    assert not (recording / "made").exists()


def test_json_carries_any_argument(recording):
    command = json.loads(mpirr("info", "--json", recording).expect(0).stdout)["command"]
    assert command[1:] == [os.fsencode(word).decode(errors="replace") for word in AWKWARD]


def test_what_is_no_recording_is_refused(recording, tmp_path):
    mpirr("info", "").expect_refusal("empty")
    mpirr("info", tmp_path).expect_refusal("holds no recorded rank")
    mpirr("info", tmp_path / "absent").expect_refusal("absent", "No such file")
    mpirr("replay", recording, "-r", 3).expect_refusal("no rank 3", "ranks 0-2")
    mpirr("verify", recording, "-r", "0-99999999999").expect_refusal("not a list of ranks")


@pytest.mark.parametrize("words", [
    ["--engine=CALLS", "-r", "0"], ["--Engine", " Calls ", "-r0"], ["\u2013engine", "calls", "--rank=0"],
    ["-engine", "=", "calls", "--max_size", "2", "GB", "--timeout", "1h", "30m"], ["--engine", "calls", "\u2014"]])
def test_options_may_be_spelled_in_other_ways(words, tmp_path):
    recorded = mpirr("Record", "--output=~/rec", *words, "echo", "--Engine", "-r", env={"HOME": tmp_path}, cwd="/")
    assert recorded.expect(0).stdout == "--Engine -r\n"
    [rank] = json.loads(mpirr("info", tmp_path / "rec", "--JSON").expect(0).stdout)["ranks"]
    assert (rank["engine"], rank["command"]) == ("calls", ["echo", "--Engine", "-r"])


def test_a_program_may_have_the_name_of_a_unit(tmp_path):
    (tmp_path / "m").symlink_to("/bin/pwd")
    recorded = mpirr("record", "--engine", "calls", "--timeout", "600", "m", cwd=tmp_path,
                     env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert recorded.expect(0).stdout == f"{tmp_path}\n"


@pytest.mark.parametrize("words, remedy", [
    (["record", "-np", "2", "./app"], "mpirun -np 2 mpirr record"), (["./app"], "mpirr record ./app"),
    (["verify", "-r", "0", "-r", "1"], "a list like 0,2-5"), (["replay", "--engine"], "--engine rr|calls"),
    (["why", "--engine=rr"], "why has no option --engine")])
def test_a_slip_is_named_with_its_remedy(words, remedy, tmp_path):
    mpirr(*words, cwd=tmp_path).expect_refusal(remedy)


def test_help_on_a_subcommand_is_asked_for_either_way():
    assert "--keep-secrets" in mpirr("help", "pack").expect(0).stdout == mpirr("pack", "-h").expect(0).stdout
