"""Watchpoints in Fortran.

gdb 13 to 16 cannot parse what they make of `watch -l`. They also parse a watchpoint anew, wherever the rank happens to
be, each time that it loads a library or jumps. A module's variable is then unknown or another one, or not allocated,
and from then on gdb aborts every command that would run the rank. So a watchpoint is set on a pointer to the variable.
"""

import itertools
import re
from typing import List

import gdb

import mpirr_server as server

ACCESSES = {"watch": gdb.WP_WRITE, "rwatch": gdb.WP_READ, "awatch": gdb.WP_ACCESS}
ARGUMENTS = re.compile(r"(?P<option>-l[a-z]*\s+(?:--\s+)?)?(?P<expression>.*?)(?P<rest>\s+(?:if\b|thread\s+\d).*)?")

commands: List[gdb.Command] = []
# Set in Fortran without a pointer: on what has no address, or by an editor.
fragile: List[gdb.Breakpoint] = []


def is_fortran() -> bool:
    return "fortran" in gdb.execute("show language", to_string=True)


def pointer_to(expression: str, address: gdb.Value) -> str:
    """A new convenience variable, named after the expression."""
    stem = "at_" + "_".join(re.findall(r"[a-z0-9]+", expression.lower()))
    names = itertools.chain([stem], (f"{stem}_no{number}" for number in itertools.count(2)))
    name = next(name for name in names if gdb.convenience_variable(name) is None)
    gdb.set_convenience_variable(name, address)
    return f"${name}"


class WatchCommand(gdb.Command):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        self.__doc__ = gdb.execute(f"help {name}", to_string=True) + "In Fortran, -location goes without saying."
        self._access = ACCESSES[name]
        super().__init__(name, gdb.COMMAND_BREAKPOINTS, gdb.COMPLETE_EXPRESSION)

    def invoke(self, arguments: str, _from_tty: bool) -> None:
        self.dont_repeat()
        parts = ARGUMENTS.fullmatch(arguments)
        if parts is None or not parts["expression"]:
            raise gdb.GdbError("Argument required (expression to compute).")
        expression = parts["expression"]
        try:
            if parts["option"] or is_fortran():
                if (address := gdb.parse_and_eval(expression).address) is not None:
                    expression = "*" + pointer_to(expression, address)
                elif parts["option"]:
                    raise gdb.GdbError("Attempt to take address of value not located in memory.")
            gdb.Breakpoint(expression + (parts["rest"] or ""), gdb.BP_WATCHPOINT, self._access)
        except RuntimeError as error:
            raise gdb.GdbError(str(error)) from None


def notice_language(*_event: object) -> None:
    """gdb's own commands cannot be called once they are replaced, so they stay until Fortran shows."""
    if not commands and is_fortran():
        commands.extend(map(WatchCommand, ACCESSES))


def note_breakpoint(point: gdb.Breakpoint) -> None:
    if point.expression is not None and not point.expression.startswith("*$") and is_fortran():
        fragile.append(point)


def delete_fragile_watchpoints() -> None:
    while fragile:
        if (point := fragile.pop()).is_valid():
            gdb.write(f"{server.PREFIX}watchpoint {point.number} is deleted, as gdb cannot take it along\n")
            point.delete()


def register() -> None:
    gdb.events.stop.connect(notice_language)
    gdb.events.before_prompt.connect(notice_language)
    gdb.events.breakpoint_created.connect(note_breakpoint)
