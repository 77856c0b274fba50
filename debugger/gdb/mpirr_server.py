"""Talking to mpirr's gdb server, which knows the ranks and their calls."""

from typing import NamedTuple, Optional

import gdb

PREFIX = "mpirr: "


class Position(NamedTuple):
    rank: int
    call: int
    is_start_of_call: int


def ask(command: str) -> str:
    """Runs one of the server's commands, and raises its refusal as gdb's own kind of error."""
    try:
        answer: str = gdb.execute(f"monitor {command}", to_string=True).rstrip("\n")
    except gdb.error as error:
        raise gdb.GdbError(f"{PREFIX}not attached to a rank ({error})") from None
    if answer.startswith(PREFIX):
        raise gdb.GdbError(answer)
    return answer


def position() -> Optional[Position]:
    try:
        return Position(*map(int, ask("position").split()))
    except (gdb.GdbError, TypeError, ValueError):
        return None
