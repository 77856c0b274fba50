"""Ranks behind wrapper scripts, which may hide their ending, divert their output or replace their environment."""

import pytest

from harness import MPICH, MPIRR, OPEN_MPI, Job, compile_plain, need_rr, record, run

ENGINES = pytest.mark.parametrize("engine", ["rr", "calls"])


def wrapped(script, *command):
    return ["bash", "-c", script, "bash", *command]


@pytest.mark.parametrize("engine, script", [("rr", '"$@" | cat'), ("calls", '"$@" | cat'), ("calls", '"$@"; exit $?')])
@pytest.mark.parametrize("way, status, cause", [("segv", 139, "signal"), ("exit", 3, "exit")])
def test_the_ranks_own_ending_counts(engine, script, way, status, cause, tmp_path):
    job = record(MPICH, 2, wrapped(script, MPICH.compile("endings.c"), way), tmp_path, engine=engine, status=None)
    why = job.json("why")
    assert (why["cause"], why["culprits"], why["failure"]["location"]["function"]) == (cause, [1], "main")
    for replay_engine in {engine, "calls"}:
        assert job.mpirr("replay", "--engine", replay_engine).expect(status).stdout == job.output(1)


def test_a_wrapper_that_fails_by_itself_is_told_from_its_rank(tmp_path):
    job = record(MPICH, 1, wrapped('"$@"; exit 3', MPICH.compile("hello.cc")), tmp_path, engine="calls", status=3)
    assert "exited with status 0, and its wrapper ended with exit 3" in job.json("why")["summary"]
    job.expect_replay(0)


@pytest.mark.parametrize("script, remark", [
    ('exec "$@" > log.$PMI_RANK', "its output was not compared, since a wrapper had sent it to"),
    ('"$@" | sed s/^/prefix/', "its output was not compared"),
    ('"$@"; echo done', "the last 5 bytes of the recorded output did not come"),
])
def test_output_that_cannot_be_checked_is_named(script, remark, tmp_path):
    job = record(MPICH, 2, wrapped(script, MPICH.compile("journal/steps.c")), tmp_path, engine="calls")
    assert remark in job.replay(0).expect(0).stderr
    assert all(remark in line for line in job.verify())


def test_both_streams_are_compared_if_a_wrapper_joined_them(tmp_path):
    job = record(MPICH, 2, wrapped('exec "$@" 2>&1', MPICH.compile("journal/steps.c"), "complain"), tmp_path,
                 engine="calls")
    assert "complaint" in job.expect_replay(0).stdout


def test_missing_output_is_a_difference_after_an_exec(tmp_path):
    script = 'echo wrapper; exec "$@" 99</dev/null'
    job = record(MPICH, 2, wrapped(script, MPICH.compile("journal/steps.c"), "print-with-descriptor"), tmp_path,
                 engine="calls")
    assert 'expected "has it", found the end of the output' in job.replay(0).expect(125).stderr


@ENGINES
def test_a_wrapper_may_set_its_own_preload(engine, tmp_path):
    library = compile_plain("new_syscalls.c", "-shared", "-fPIC")
    job = record(MPICH, 2, wrapped(f'LD_PRELOAD={library} exec "$@"', MPICH.compile("wildcards.c")), tmp_path,
                 engine=engine)
    assert str(library).encode() in (job.recording / "rank-1/journal").read_bytes()
    for replay_engine in {engine, "calls"}:
        job.expect_replay(1, "--engine", replay_engine)


def test_a_wrapper_may_preload_a_sanitizer(tmp_path):
    sanitizer = run(["gcc", "-print-file-name=libasan.so"]).expect(0).stdout.strip()
    command = ["env", f"LD_PRELOAD={sanitizer}", "ASAN_OPTIONS=detect_leaks=0", MPICH.compile("hello.cc")]
    record(MPICH, 2, command, tmp_path, engine="calls").expect_replay(1)


def test_a_rank_without_a_journal_is_named_while_recording(tmp_path):
    job = record(MPICH, 1, ["env", "-u", "LD_PRELOAD", MPICH.compile("hello.cc")], tmp_path, engine="calls")
    assert "its MPI calls were not journalled" in job.result.stderr


def test_the_launcher_is_no_program_to_record(tmp_path):
    run([MPIRR, "record", *MPICH.launcher(2), "true"], cwd=tmp_path).expect_refusal("comes after the launcher")


def test_a_job_that_is_half_under_rr_is_told_why_it_fails(tmp_path):
    need_rr()
    program = MPICH.compile("hello.cc")
    result = MPICH.run(1, [MPIRR, "record", "-o", "rec", program, ":", "-n", "1", program], cwd=tmp_path)
    assert result.status != 0 or MPICH.loses_statuses
    assert "only 1 of this node's 2 ranks ran under mpirr" in Job(MPICH, tmp_path).mpirr("info").expect(0).stdout


def test_open_mpi_finds_the_program_in_the_working_directory(tmp_path):
    (tmp_path / "hello").symlink_to(OPEN_MPI.compile("hello.cc"))
    record(OPEN_MPI, 2, ["hello"], tmp_path, engine="calls").expect_replay(1)
