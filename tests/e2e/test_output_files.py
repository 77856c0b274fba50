"""The file after -o of `timeline` and `pack`, and what a terminal shows while they and `verify` run."""

import json
import re
import shlex

import pytest

from harness import MPIRR, OPEN_MPI, need_program, record, run

WRITERS = pytest.mark.parametrize("writer", ["timeline", "pack"])


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    job = record(OPEN_MPI, 2, [OPEN_MPI.compile("wildcards.c")], tmp_path_factory.mktemp("job"), engine="calls")
    for writer in ("timeline", "pack"):
        job.mpirr(writer, "-r", 0, "-o", writer).expect(0)
    (job.cwd / "solver.c").write_text("int main() {}\n")
    (job.cwd / "link.c").symlink_to("solver.c")
    (job.cwd / "settings.json").write_text('{"traceEvents": "mine"}')
    run(["tar", "--zstd", "-cf", "sources.tar.zst", "solver.c"], cwd=job.cwd).expect(0)
    return job


@WRITERS
def test_a_file_of_another_kind_is_kept(job, writer):
    for name in {"solver.c", "link.c", "settings.json", "sources.tar.zst", "rec/rank-0/journal", "timeline", "pack"}:
        before = (job.cwd / name).read_bytes()
        if name != writer:
            job.mpirr(writer, "-o", name).expect_refusal(f"{name} exists and is no {writer}")
        assert (job.cwd / name).read_bytes() == before
    job.mpirr(writer, "-o", "rec").expect_refusal("is a directory")
    job.mpirr(writer, "-o", "").expect_refusal("name the file")


@WRITERS
def test_an_empty_file_and_one_of_its_own_kind_are_replaced_even_behind_a_link(job, writer, tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.touch()
    link.symlink_to("file")
    job.mpirr(writer, "-r", 0, "-o", file).expect(0)
    one_rank = file.stat().st_size
    job.mpirr(writer, "-o", link).expect(0)
    assert file.stat().st_size > one_rank > 0 and link.is_symlink() and set(tmp_path.iterdir()) == {file, link}


def test_standard_output_may_be_a_log(job, tmp_path):
    run(["sh", "-c", '{ echo before; "$@"; echo after; } > log', "sh", MPIRR, "timeline", job.recording,
         "-o", "/dev/stdout"], cwd=tmp_path).expect(0)
    first, *timeline, last = (tmp_path / "log").read_text().splitlines()
    assert (first, last) == ("before", "after") and json.loads("".join(timeline))["traceEvents"]


def on_terminal(*arguments):
    command = shlex.join(map(str, [MPIRR, *arguments]))
    return run([need_program("script"), "--quiet", "--return", "--command", command, "/dev/null"]).expect(0).stdout


@WRITERS
def test_only_a_terminal_sees_progress_and_it_is_erased(job, writer):
    plain = job.mpirr(writer, "-o", "/dev/null").expect(0).stderr
    shown = on_terminal(writer, job.recording, "-o", "/dev/null")
    progress, _, rest = re.split(r"(\r +\r)", shown)[-3:]
    percents = [int(percent) for percent in re.findall(r"(\d+)%", progress)]
    assert percents == sorted(set(percents)) and percents[-1] == 100 and len(percents) > 3
    assert "%" not in plain and len(rest.splitlines()) == len(plain.splitlines())


def test_verify_shows_progress_within_a_rank_and_erases_it_before_each_verdict(tmp_path):
    job = record(OPEN_MPI, 2, [OPEN_MPI.compile("paced.c")], tmp_path, engine="calls")
    plain = job.mpirr("verify").expect(0)
    shown = on_terminal("verify", job.recording)
    percents = [int(percent) for percent in re.findall(r"verifying, (\d+)%", shown)]
    assert percents == sorted(percents) and percents[-1] == 100 and set(percents) - {0, 50, 100}, shown
    left = re.sub(r"(\rmpirr: verifying, \d+%)+\r +\r", "", shown)
    assert "%" not in plain.stderr and sorted(left.splitlines()) == sorted(plain.stdout.splitlines()), shown
