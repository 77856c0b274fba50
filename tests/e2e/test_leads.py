"""The first screen of `mpirr why` names the cause, however far from it the job stopped."""

import os
import re

import pytest

from harness import DEBIAN, MPICH, OPEN_MPI, PROGRAMS, need_program, record, run, unavailable
from harness.source_marks import line_of, marked_line

SOURCE = "why/causes.c"
SCRIPT = "why/causes.py"


def at(mark):
    return marked_line(SOURCE, mark)


def command(mpi, case, *flags):
    return [mpi.compile(SOURCE, "-pthread", *flags, "-lm"), case]


def fail(case, cwd, mpi=MPICH, engine="order", ranks=3, **options):
    return record(mpi, ranks, command(mpi, case), cwd, engine=engine, status=None, **options)


def hang(mpi, words, cwd, has_come_to_rest, **options):
    """Stacks are saved only at a timeout, which on a slow machine may come too early."""
    for attempt, timeout in enumerate((3, 10, 40)):
        (cwd / str(attempt)).mkdir()
        job = record(mpi, 3, words, cwd / str(attempt), status=None, options=["--timeout", timeout],
                     **{"engine": "order", **options})
        if has_come_to_rest(job.json("why")):
            break
    return job


def expect_lead(job, kind, rank, *words):
    [lead, *_] = job.json("why")["leads"]
    assert (lead["kind"], lead["rank"]) == (kind, rank) and all(word in lead["text"] for word in words), lead
    first_screen = "\n".join(job.mpirr("why").expect(0).stdout.splitlines()[:16])
    assert lead["text"] in first_screen and lead["command"] in first_screen
    return lead


def test_a_wildcard_that_took_the_next_rounds_message(tmp_path):
    job = fail("rounds", tmp_path, env={"BAD": "1"})
    lead = expect_lead(job, "crossed-race", 0, f"{at('wildcard')} (from {at('first_round')}", "may be innocent")
    assert "mpirr rerun" in lead["command"]
    assert [frame["function"] for frame in job.json("why")["failure"]["stack"]] == ["give_up", "rounds", "main"]


def test_one_collective_too_many_and_the_page_about_it(tmp_path):
    job = hang(OPEN_MPI, command(OPEN_MPI, "extra"), tmp_path, lambda why: why["cause"] == "deadlock")
    lead = expect_lead(job, "out-of-step", 1, "collective 4 ", f"{at('total')} (from {at('extra')}", at("usual"))
    [label] = re.findall(r'\((<b>"solver"#[0-9a-f]{4}), ranks 0-2\)', lead["text"])
    for rank in range(3):
        assert f"comm={label})" in job.mpirr("log", "-r", rank).expect(0).stdout

    page = tmp_path / "why.html"
    job.mpirr("why", "--html", page).expect(0)
    assert not re.search(r"https?:|<script|<b>.solver", page.read_text())
    browser = [need_program("chromium-headless-shell"), "--no-sandbox", "--disable-gpu", "--no-proxy-server",
               "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'browser'}"]
    shown = run([*browser, "--dump-dom", page.as_uri()]).expect(0).stdout
    assert '&lt;b&gt;"solver"' in shown and "if (rank == 1 &amp;&amp; step == 3) total(2, all);" in shown
    assert shown.count('class="wait"') == 2 and shown.count('class="open"') == 3 and 'class="tie"' in shown
    (tmp_path / "solver.c").write_text("int main;")
    job.mpirr("why", "--html", tmp_path / "solver.c").expect(125)
    assert (tmp_path / "solver.c").read_text() == "int main;"


def test_a_nan_is_followed_to_the_instruction_that_made_it(tmp_path):
    job = fail("spoils", tmp_path, engine="calls")
    lead = expect_lead(job, "nan", 2, at("halo"), "2 -> 1 -> 0")
    assert lead["command"].endswith("-r 2 --at nan")
    shown = job.mpirr("debug", "-r", 2, "--at", "nan", "--", "-batch", "-ex", "output (int[2]){step, cell}",
                      "-ex", "x/i $pc", "-ex", "reverse-finish").expect(0)
    wanted = (at("invalid"), "{7, 6}", "divsd", "makes the NaN that call", "main (")
    assert all(part in shown.stdout for part in wanted), repr(shown)
    assert "may be another" in job.mpirr("debug", "-r", 1, "--at", "nan", "--", "-batch").expect(0).stdout


def test_a_watchdog_is_followed_to_the_rank_that_never_sent(tmp_path):
    job = fail("watchdog", tmp_path)
    expect_lead(job, "awaited-rank", 2, "tag 5", at("forgotten"), "Rank 1 was waiting for rank 0")


def test_a_mutex_held_across_a_call_and_a_thread_that_only_read_the_clock(tmp_path):
    job = hang(MPICH, command(MPICH, "locked"), tmp_path, lambda why: why["leads"])
    expect_lead(job, "mutex", 0, at("holding"), at("blocked"))
    assert job.json("why")["cause"] == "deadlock"


def test_a_collective_that_all_joined_and_that_never_completed(tmp_path):
    library = MPICH.compile("why/loses_barrier.c", "-shared", "-fPIC")
    job = hang(MPICH, command(MPICH, "lost", "-Wl,--no-as-needed", library), tmp_path, lambda why: why["leads"])
    expect_lead(job, "lost-operation", 1, at("lost"), "All members joined")


def test_a_file_that_another_rank_removed(tmp_path):
    expect_lead(fail("removed", tmp_path), "file", 0, "Rank 1 could not open mesh", "Rank 0 had removed it")


def test_threads_are_the_last_suspect(tmp_path):
    expect_lead(fail("threads", tmp_path, ranks=1), "threads", 0, "data race", "may be innocent")


def test_a_leak_that_used_up_the_communicators(tmp_path):
    expect_lead(fail("leaks", tmp_path, ranks=1), "large-leak", 0, at("leak"), "communicators")


@pytest.mark.parametrize("mpi", DEBIAN)
def test_an_mpi_error_is_named_with_both_ends(mpi, tmp_path):
    job = fail("too_long", tmp_path, mpi)
    expect_lead(job, "truncation", 1, at("long_send"), at("short_receive"), "16 bytes")
    assert "MPI_ERR_TRUNCATE" in job.json("why")["summary"]
    assert job.mpirr("check").expect(1).stdout.startswith("error: mpi-error: Rank 1 was aborted")


@pytest.mark.parametrize("mpi", DEBIAN)
def test_a_call_before_init(mpi, tmp_path):
    why = fail("early", tmp_path, mpi, ranks=1).json("why")
    assert why["cause"] == "abort" and f"MPI_Barrier at {at('early')}, before MPI_Init (" in why["summary"], why


def test_ranks_that_made_progress_at_a_timeout_are_said_to(tmp_path):
    def says_so(why):
        return "ranks 0-2 were still making progress" in why["summary"]

    assert says_so(hang(MPICH, command(MPICH, "busy"), tmp_path, says_so).json("why"))


def python(case):
    if not os.path.isdir("/usr/lib/python3/dist-packages/mpi4py"):
        unavailable("mpi4py is not installed")
    return ["/usr/bin/python3", "-m", "mpi4py", PROGRAMS / SCRIPT, case]


@pytest.mark.parametrize("engine", ["order", "calls", pytest.param("rr", marks=pytest.mark.slow)])
def test_locations_are_python_lines(engine, tmp_path):
    job = record(OPEN_MPI, 3, python("raises"), tmp_path, engine=engine, status=None)
    why = job.json("why")
    lookup, total, first, second = (marked_line(SCRIPT, mark) for mark in ("lookup", "total", "first", "second"))
    assert why["summary"].startswith(f"Rank 2 raised an exception at {lookup} that nothing caught: KeyError: 2."), why
    assert [(frame["function"], line_of(frame)) for frame in why["failure"]["stack"][:2]] == [
        ("größe", lookup), ("raises", second)]
    call = next(call for call in job.json("log", "-r", 2, "--callers") if call["function"] == "MPI_Bcast")
    assert (line_of(call["location"]), line_of(call["callers"][0])) == (total, first)
    if engine != "order":
        shown = job.mpirr("debug", "-r", 2, "--at", f"call:{call['number']}", "--", "-batch", "-ex", "mpirr python")
        assert re.search(rf"#0  total at \S*{total}\n#1  raises at \S*{first}", shown.stdout), repr(shown)


@pytest.mark.slow
def test_a_collective_of_h5py_on_one_rank(tmp_path):
    if not os.path.isdir("/usr/lib/python3/dist-packages/h5py/_debian_h5py_mpi"):
        unavailable("h5py for MPI is not installed")
    job = hang(OPEN_MPI, python("lone"), tmp_path, lambda why: why["cause"] == "deadlock")
    expect_lead(job, "hdf5", 2, "through h5py's", "create_dataset", "only rank 2")
