"""Saving a crash's stack names its line, and changes nothing that the program or its user sees."""

import json

import pytest

from harness import MPIRR, compile_plain, mpirr, need_program, run
from harness.source_marks import line_of, marked_line

SOURCE = "why/crashes.c"


@pytest.mark.parametrize("way, signal, mark", [
    ("fault", "SIGSEGV", "fault"),
    ("thread", "SIGSEGV", "fault"),
    ("abort", "SIGABRT", "abort"),
    ("divide", "SIGFPE", "divide"),
    ("libc", "SIGSEGV", "libc"),
    ("jump", "SIGSEGV", "jump"),
    ("overflow", "SIGSEGV", "recurse"),
    ("smashed", "SIGABRT", "smashed"),
    ("actions", "SIGSEGV", "fault"),
    ("handler-raises", "SIGSEGV", "fault"),
    ("handler-aborts", "SIGSEGV", "fault"),
    ("recovers", "SIGSEGV", "fault"),
])
def test_crash_is_placed_and_unchanged(way, signal, mark, tmp_path):
    command = [compile_plain(SOURCE), way]
    native = run(command, cwd=tmp_path)
    recorded = run([MPIRR, "record", "-o", "rec", "--engine", "calls", "--", *command], cwd=tmp_path)
    assert native.status > 128
    assert (recorded.status, recorded.stdout) == (native.status, native.stdout)

    why = json.loads(mpirr("why", "rec", "--json", cwd=tmp_path).expect(0).stdout)
    assert (why["cause"], why["culprits"]) == ("signal", [0])
    assert f"crashed with {signal}" in why["summary"]
    assert line_of(why["failure"]["location"]) == marked_line(SOURCE, mark)


def test_optimised_program_with_a_separate_debug_file(tmp_path):
    program = compile_plain("why/inlined.cc", "-O2")
    run([need_program("objcopy"), "--only-keep-debug", program, "app.debug"], cwd=tmp_path).expect(0)
    run(["objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", program, "app"], cwd=tmp_path).expect(0)
    run([MPIRR, "record", "-o", "rec", "--engine", "calls", "./app"], cwd=tmp_path).expect(139)
    assert f"count at {marked_line('why/inlined.cc', 'inlined')}" in mpirr("why", cwd=tmp_path).expect(0).stdout

    (tmp_path / "app.debug").unlink()
    assert "app has no debug information" in mpirr("why", cwd=tmp_path).expect(0).stdout
