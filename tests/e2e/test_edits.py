"""Replaying and debugging with another build of the program, or with an edited script."""

import os
import pty
import re
import shlex
import shutil

import pytest

from harness import MPICH, MPIRR, OPEN_MPI, PROGRAMS, Running, record, run, unavailable
from harness.gdb import debug, line_of

PYTHON = "/usr/bin/python3"
AS_USUAL = {"PYTHONDONTWRITEBYTECODE": None, "PYTHONPYCACHEPREFIX": None, "PYTHONUNBUFFERED": None}
SCRIPT = f"""#!{PYTHON}
import os, sys
from mpi4py import MPI
import model
pid = MPI.COMM_WORLD.bcast(os.getpid())
# EDIT
print(model.scale(pid), sys.argv[1:], flush=True)
"""
MODEL = "def scale(x):\n    return 2 * x\n"


def tally(*flags):
    return MPICH.compile("edits/tally.c", "-pthread", *flags)


def place(source, text):
    return f"{source}:{line_of(f'edits/{source}', text)}"


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return record(MPICH, 2, [tally("-O2")], tmp_path_factory.mktemp("plain"), engine="calls")


def test_gdb_opens_an_unoptimised_build_and_goes_back_in_it(tmp_path):
    job = record(MPICH, 2, [tally("-O2")], tmp_path, status=None, env={"TALLY_CRASHES": "1"})
    values = [int(value) for value in re.findall(r": (\d+)", job.output(1))]
    with debug(job, 1, "--exe", tally(), "--at", "end") as gdb:
        assert "rank 1 at its SIGSEGV" in gdb.greeting and "warning: the re" not in gdb.greeting, gdb.greeting
        assert gdb.line() == line_of("edits/tally.c", "// crashes")
        gdb(f"break {place('tally.c', '// overflows')}", "reverse-continue")
        assert gdb.number("twice") == 2 * values[-1]
        gdb("reverse-continue")
        assert gdb.number("twice") == 2 * values[-2]
        gdb("delete", "mpirr sender")
        assert str(tally()) in gdb("info inferiors") and "rank 0" in gdb("mpirr where")
        gdb.quit()
    job.mpirr("debug", "--exe", tally(), "--engine", "rr").expect_refusal("--exe", "leave out --engine rr")
    job.mpirr("debug", "--exe", "absent").expect_refusal("absent")


def test_the_recipe_for_address_sanitizer(plain):
    replay = plain.replay(1, "--exe", tally("-fsanitize=address")).expect(1)
    assert "heap-buffer-overflow" in replay.stderr and place("tally.c", "// overflows") in replay.stderr


def test_the_recipe_for_thread_sanitizer(plain):
    replay = plain.expect_replay(1, "--exe", tally("-fsanitize=thread"), status=66)
    summaries = re.findall("SUMMARY: ThreadSanitizer: (.*)", replay.stderr)
    assert summaries and all(re.match(f"data race .*{place('tally.c', '// races')}", line) for line in summaries)


@pytest.mark.parametrize("mpi", [MPICH, pytest.param(OPEN_MPI, marks=pytest.mark.slow)])
def test_the_recipe_for_floating_point_traps(mpi, tmp_path):
    job = record(mpi, 2, [mpi.compile("edits/roots.f90", "-O2")], tmp_path, engine="calls")
    *good, bad = job.output(1).splitlines(keepends=True)
    assert "NaN" in bad
    trapping = mpi.compile("edits/roots.f90", "-ffpe-trap=invalid,zero,overflow")
    replay = job.replay(1, "--exe", trapping).expect(136)
    assert replay.stdout == "".join(good) != "" and place("roots.f90", "! invalid") in replay.stderr
    with debug(job, 1, "--exe", trapping, "--at", "end") as gdb:
        assert "SIGFPE" in gdb.greeting and gdb.line() == line_of("edits/roots.f90", "! invalid")


def test_a_script_cannot_stand_for_a_compiled_program(plain):
    plain.replay(1, "--exe", PROGRAMS / "journal/task_farm.py").expect_refusal("is a script", "Python")


def record_python(directory, script, command, *, compiled=False, text=SCRIPT, **options):
    if run([PYTHON, "-c", "import mpi4py"]).status != 0:
        unavailable("mpi4py is not installed")
    (directory / script).parent.mkdir(exist_ok=True)
    (directory / script).write_text(text)
    (directory / script).chmod(0o644 if PYTHON in command else 0o755)
    (directory / "model.py").write_text(MODEL)
    if compiled:
        run([PYTHON, "-c", "import model"], cwd=directory, env=AS_USUAL).expect(0)
    return record(OPEN_MPI, 1, command, directory, **{"engine": "calls", "env": AS_USUAL, **options})


def edited(path, line, text=SCRIPT):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text.replace("# EDIT", line))
    return path


def pid_of(job):
    return int(job.output(0).split()[0]) // 2


@pytest.mark.parametrize("script, command", [
    ("sim.py", [PYTHON, "-W", "ignore", "-u", "sim.py", "a"]),
    ("pkg/__main__.py", [PYTHON, "-m", "pkg", "a"]),
    ("sim", ["./sim", "a"]),
    pytest.param("sim.py", [PYTHON, "-m", "mpi4py", "./sim.py", "a"], marks=pytest.mark.slow)])
def test_an_edited_script_runs_as_a_copy_or_in_place(script, command, tmp_path):
    job = record_python(tmp_path, script, command)
    edited(tmp_path / "edited.py", "import fractions; print(fractions.Fraction(pid, 1))")
    replay = job.replay(0, "--exe", "edited.py").expect(0)
    assert replay.stdout == f"{pid_of(job)}\n{job.output(0)}" and "changed" not in replay.stderr

    edited(tmp_path / script, "print('added', pid)")
    notice, = job.expect_replay(0).messages()
    assert notice.startswith(f"{script} changed")
    replay = run([MPIRR, *shlex.split(notice.rpartition(": mpirr ")[2])], cwd=tmp_path).expect(0)
    assert replay.stdout == f"added {pid_of(job)}\n{job.output(0)}" and "changed" not in replay.stderr


@pytest.mark.parametrize("compiled", [False, True])
def test_edited_and_new_modules_run_too(compiled, tmp_path):
    job = record_python(tmp_path, "sim.py", [PYTHON, "sim.py"], compiled=compiled)
    (tmp_path / "probe.py").write_text("def show(x):\n    print('probe', x)\n")
    (tmp_path / "model.py").write_text("import probe\n" + MODEL.replace("return", "probe.show(x); return"))
    before = {path: path.read_bytes() for path in tmp_path.glob("__pycache__/*")}
    notice, = job.mpirr("verify").expect(0).messages()
    assert notice.startswith("model.py changed") and notice.endswith("--exe sim.py")
    replay = job.replay(0, "--exe", "sim.py").expect(0)
    assert replay.stdout == f"probe {pid_of(job)}\n{job.output(0)}" and "model.py" in replay.stderr
    assert {path: path.read_bytes() for path in tmp_path.glob("__pycache__/*")} == before != {}

    (tmp_path / "elsewhere").mkdir()
    for name in ("sim.py", "model.py", "probe.py"):
        shutil.move(tmp_path / name, tmp_path / "elsewhere")
    assert job.replay(0, "--exe", "elsewhere/sim.py").expect(0).stdout == replay.stdout


def test_a_copy_elsewhere_finds_the_modules_of_both_places(tmp_path):
    (tmp_path / "link").symlink_to(".")
    job = record_python(tmp_path, "sim.py", [PYTHON, "link/sim.py"])
    edited(tmp_path / "other/copy.py", "import tools.probe")
    edited(tmp_path / "other/tools/__init__.py", "", "")
    edited(tmp_path / "other/tools/probe.py", "", "print('probe')")
    assert job.replay(0, "--exe", "other/copy.py").expect(0).stdout == f"probe\n{job.output(0)}"

    edited(tmp_path / "other/model.py", "", MODEL + "print('model')")
    for copy, added in (("copy.py", "model\nprobe\n"), ("model.py", "model\n")):
        replay = job.replay(0, "--exe", f"other/{copy}").expect(0)
        assert replay.stdout == added + job.output(0) and "other/model.py" in replay.stderr
    job.replay(0, "--exe", "absent.py").expect_refusal("absent.py does not exist")


def test_gdb_runs_an_edited_script_or_says_that_it_does_not(tmp_path):
    job = record_python(tmp_path, "sim.py", [PYTHON, "sim.py"])
    edited(tmp_path / "sim.py", "print('added', pid)")
    with debug(job, 0) as gdb:
        assert re.search(r"sim.py changed .*: mpirr debug \S+ -r 0 --exe sim.py", gdb.greeting), gdb.greeting
    with debug(job, 0, "--exe", "sim.py") as gdb:
        assert f"added {pid_of(job)}\n" in gdb("continue") and "changed" not in gdb.greeting


def test_pdb_talks_to_the_user_while_the_program_reads_what_it_read(tmp_path):
    text = SCRIPT.replace("pid = MPI", "word = sys.stdin.read()\npid = MPI")
    job = record_python(tmp_path, "sim.py", [PYTHON, "sim.py"], text=text, stdin="recorded")
    copy = edited(tmp_path / "edited.py", "breakpoint()", text)
    replay = job.replay(0, "--exe", copy, stdin="p word, pid\nlist\ncontinue\n").expect(0)
    assert f"('recorded', {pid_of(job)})" in replay.stdout and "breakpoint()" in replay.stdout
    assert replay.stdout.endswith(job.output(0))

    keyboard, terminal = pty.openpty()
    on_terminal = ["sh", "-c", f'exec "$@" < {os.ttyname(terminal)}', "sh"]
    with open(keyboard, "wb", 0) as keys, open(terminal), \
            Running([*on_terminal, MPIRR, "replay", job.recording, "--exe", copy]) as session:
        session.wait_for("(Pdb) ")
        keys.write(b"p -pid\ncontinue\n")
        assert f"-{pid_of(job)}\n" in session.finish().expect(0).stdout


def test_an_added_print_shows_although_the_rank_never_returned(tmp_path):
    text = SCRIPT + "# EDIT\nMPI.COMM_WORLD.Abort(7)\n"
    job = record_python(tmp_path, "sim.py", [PYTHON, "sim.py"], text=text, status=7)
    replay = job.replay(0, "--exe", edited(tmp_path / "edited.py", "print('added')", text)).expect(7)
    assert replay.stdout == f"added\n{job.output(0)}added\n"
