"""`mpirr hunt` finds a rare failure, says what it takes, and claims no more than it has seen."""

import json
import signal

import pytest

from harness import INTEL, MPICH, MPIRR, OPEN_MPI, Running, mpirr, need_rr, wait_until
from harness.races import race_line, race_program


def start_hunt(mpi, ranks, command, cwd, *options, engine="calls"):
    words = [MPIRR, "hunt", "-o", "rec", *options, "--", *mpi.launcher(ranks),
             MPIRR, "record", "--engine", engine, "--chaos=1", *command]
    return Running(words, env={**mpi.env, "MPIRR_RR_COUNTERS": "0"}, cwd=cwd)


def hunt(*arguments, **options):
    with start_hunt(*arguments, **options) as running:
        result = running.finish()
        running.expect_no_survivors()
    return result


def entries(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.mark.parametrize("mpi, name, cause", [
    (MPICH, "mixed_rounds.c", "rank 0's MPI_Recv at {} (from mixed_rounds.c:20) takes rank"),
    (OPEN_MPI, "overtaken_stop.c", "rank 0's MPI_Iprobe at {} takes rank 2's message before rank 1's."),
    (INTEL, "any_in_order.c", "rank 0's MPI_Waitany at {} completes request 1 of its array before request 0."),
    (MPICH, "probed_another.c", "MPI_Recv at {} takes rank 2's message before rank 1's, which a probe has shown."),
    (MPICH, "posted_ahead.c", "before its MPI_Send at {}."),
    (MPICH, "tested_once.c", "rank 0's MPI_Test at {} finds nothing at first."),
    (MPICH, "reused_buffer.c", "rank 0's MPI_Isend at {} reads its buffer late"),
    (MPICH, "stale_halo.c", "rank 0's MPI_Irecv at {} fills its buffer at once."),
    (MPICH, "removed_input.cc", "after its MPI_Barrier at {}.")], ids=lambda value: str(value).split()[0])
def test_the_failure_is_recorded_and_its_cause_named(mpi, name, cause, tmp_path):
    ranks, program = race_program(mpi, name)
    result = hunt(mpi, ranks, [program], tmp_path).expect(1)
    # A busy machine may bring it about by itself.
    assert cause.format(race_line(name)) in result.stdout or "without any chaos" in result.stdout, result
    assert "mpirr debug rec" in result.stdout, result
    assert len(list(tmp_path.rglob("rank-0"))) <= 2 and not list(tmp_path.glob("rec/running*"))
    why = json.loads(mpirr("why", "--json", cwd=tmp_path).expect(0).stdout)
    replay = mpirr("replay", "rec", cwd=tmp_path)
    assert why["cause"] == "signal" and replay.status > 128 and "as recorded" in replay.stderr, replay
    assert replay.stdout.splitlines()[0] in (tmp_path / "rec/output.txt").read_text()


def test_a_run_is_steered_to_a_late_race(tmp_path):
    ranks, program = race_program(MPICH, "late_in_farm.c")
    result = hunt(MPICH, ranks, [program], tmp_path, engine="order").expect(1)
    assert "It fails when rank" in result.stdout and ",\n  and " not in result.stdout, result
    mpirr("diff", "rec/passing", "rec", cwd=tmp_path).expect(1)


@pytest.mark.slow
@pytest.mark.parametrize("name, cause", [
    ("head_to_head.c", "rank 1's MPI_Send at head_to_head.c:7 is not buffered"),
    ("crossed_broadcast.c", "It fails when MPI_Bcast lets no rank leave before all have come.")],
    ids=["sends", "collective"])
def test_a_hang_is_a_find(name, cause, tmp_path):
    ranks, program = race_program(MPICH, name)
    result = hunt(MPICH, ranks, [program], tmp_path).expect(1)
    assert result.stdout.startswith("Run 2 hung.") and cause in result.stdout and "eadlock" in result.stdout, result


@pytest.mark.slow
@pytest.mark.parametrize("name, place", [("lost_count.c", "{line}"), ("emptied_queue.cc", "{name}:")])
def test_a_race_between_threads_is_cut_down_to_its_line(name, place, tmp_path):
    need_rr()
    ranks, program = race_program(MPICH, name)
    result = hunt(MPICH, ranks, [program], tmp_path, engine="rr").expect(1)
    # The second has several, and at -O0 all its code is in the functions of C++'s headers.
    assert f"when a thread of rank 0 is interrupted at {place.format(line=race_line(name), name=name)}" in result.stdout
    assert "not so" in mpirr("replay", "rec", "--engine", "rr", cwd=tmp_path).expect(134).stderr


def test_without_a_find_it_says_what_it_covered(tmp_path):
    result = hunt(MPICH, 3, [MPICH.compile("chaos/sound.c")], tmp_path, "--runs", 8).expect(0)
    assert result.stdout.startswith("No failure in 8 runs") and "does not prove" in result.stdout, result
    assert "Messages race at" in result.stdout and "given wildcards other senders" in result.stdout, result
    assert len(result.messages()) == 8 and entries(tmp_path / "rec") == ["passing"]


def test_without_a_find_it_points_to_errors_that_did_no_harm(tmp_path):
    result = hunt(MPICH, 3, [MPICH.compile("check/errors.c"), "changed_small"], tmp_path, "--runs", 1).expect(0)
    assert result.stdout.endswith("breaks MPI's rules in 1 place:\n  mpirr check rec/passing\n"), result


@pytest.mark.parametrize("way, start", [
    ("segv", "Run 1 failed."), pytest.param("hang", "Run 1 hung.", marks=pytest.mark.slow)])
def test_a_job_that_fails_by_itself_is_said_to(way, start, tmp_path):
    result = hunt(MPICH, 2, [MPICH.compile("endings.c"), way], tmp_path).expect(1)
    assert result.stdout.startswith(start) and "It fails without any chaos." in result.stdout, result
    assert "passing" not in entries(tmp_path / "rec")


@pytest.mark.parametrize("mpi, number", [(MPICH, signal.SIGINT), (OPEN_MPI, signal.SIGTERM)])
def test_an_interrupted_hunt_leaves_nothing_running(mpi, number, tmp_path):
    with start_hunt(mpi, 2, [mpi.compile("endings.c"), "spin"], tmp_path) as running:
        wait_until(lambda: len(list(tmp_path.glob("rec/running/rank-*/journal"))) == 2, "the ranks to start")
        running.process.send_signal(number)
        running.process.wait()
        assert not running.survivors()
        assert "ended before its first run did" in running.finish().expect(128 + number).stdout
    assert entries(tmp_path) == []


def test_the_time_limit_ends_a_run_too(tmp_path):
    result = hunt(MPICH, 2, [MPICH.compile("endings.c"), "spin"], tmp_path, "--time", "300", "ms")
    result.expect_refusal("ended before its first run did")


def test_the_recorders_own_options_are_taken_over(tmp_path):
    words = [*MPICH.launcher(1), MPIRR, "record", "-o", "mine", "--timeout=1m", "--chaos", "5", "--engine", "Order",
             "sh", "-c", 'echo "$0" >> words', "--timeout"]
    result = mpirr("hunt", "--runs=2", *words, cwd=tmp_path, env=MPICH.env).expect(0)
    assert "seed 5: passed" in result.stderr and entries(tmp_path / "mine") == ["passing"], result
    assert (tmp_path / "words").read_text() == "--timeout\n" * 2


def test_refusals(tmp_path):
    def refused(*words, says):
        mpirr("hunt", *words, cwd=tmp_path, env=MPICH.env).expect_refusal(says)

    launcher, recorder = MPICH.launcher(1), [MPIRR, "record", "true"]
    refused(says="no command")
    refused("--", *launcher, "true", says="the command has no 'mpirr record'")
    refused("--", *launcher, *recorder, ":", "-n", 1, "true", says="a part of the command has no")
    refused("--runs", "0", "--", *recorder, says="whole number above 0")
    refused("--", *launcher, MPIRR, "record", "--engin", "rr", "true", says="record has no option --engin")
    refused("--", *launcher, MPIRR, "record", "./absent", says="absent")
    assert entries(tmp_path) == []
    (tmp_path / "rec").mkdir()
    (tmp_path / "rec/thesis").touch()
    refused("-o", "rec", "--", *recorder, says="rec exists already")
    assert entries(tmp_path / "rec") == ["thesis"]
