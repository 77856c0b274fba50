"""Talking to mpirr's gdb server, which knows the ranks and their calls."""

from typing import NamedTuple, Optional

import gdb

PREFIX = "mpirr: "


class Position(NamedTuple):
    rank: int
    call: int
    is_start_of_call: int
    first_difference: int


def capture(command: str) -> str:
    """What a command prints. It has run even if that is not UTF-8, as a warning of gdb 18 is not under gdb/MI."""
    try:
        said: str = gdb.execute(command, to_string=True)
    except UnicodeDecodeError as error:
        said = error.object.decode(errors="replace")
    return said


def ask(command: str) -> str:
    """Runs one of the server's commands, and raises its refusal as gdb's own kind of error."""
    try:
        answer = capture(f"monitor {command}").rstrip("\n")
    except gdb.error as error:
        raise gdb.GdbError(f"{PREFIX}not attached to a rank ({error})") from None
    if answer.startswith(PREFIX):
        raise gdb.GdbError(answer)
    return answer


def run_quietly(command: str) -> str:
    """gdb would show where the rank stops, which is often inside mpirr. Before version 12 it cannot be told not to."""
    quietly = "with suppress-cli-notifications on -- " if hasattr(gdb, "with_parameter") else ""
    return capture(quietly + command)


def resume_quietly(command: str) -> None:
    """Shows only what the server says on the way, and raises if it has not moved. Warnings are left to `where`."""
    for line in run_quietly(command).splitlines():
        if line.startswith(PREFIX + "not moved"):
            raise gdb.GdbError(line)
        if line.startswith(PREFIX) and not line.startswith(PREFIX + "warning"):
            gdb.write(line + "\n")


def position() -> Optional[Position]:
    try:
        return Position(*map(int, ask("position").split()))
    except (gdb.GdbError, TypeError, ValueError):
        return None
