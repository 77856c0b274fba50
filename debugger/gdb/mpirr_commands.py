"""The `mpirr` commands, and the prompt."""

from typing import Callable, Dict, List, Optional

import gdb

import mpirr_fortran
import mpirr_frames
import mpirr_server as server

WATCHPOINT_TYPES = (gdb.BP_WATCHPOINT, gdb.BP_HARDWARE_WATCHPOINT, gdb.BP_READ_WATCHPOINT, gdb.BP_ACCESS_WATCHPOINT)

# By rank: the watchpoints that were set there, while another rank is shown. Their addresses mean nothing in it.
resting_watchpoints: Dict[int, List[gdb.Breakpoint]] = {}


def show_position() -> None:
    gdb.write(server.ask("where") + "\n")
    mpirr_frames.select_program_frame()
    mpirr_fortran.notice_language()
    gdb.execute("frame")


def move(command: str) -> None:
    """The server plans the move, and makes it when gdb resumes the rank."""
    before = server.position()
    if plan := server.ask(command):
        gdb.write(plan + "\n")
    mpirr_fortran.delete_fragile_watchpoints()
    # Enabling a watchpoint again also makes gdb forget the value that it last saw.
    watchpoints = [point for point in gdb.breakpoints() if point.type in WATCHPOINT_TYPES and point.enabled]
    numbers = [point.number for point in watchpoints]
    for point in watchpoints:
        point.enabled = False
    if before is not None:
        resting_watchpoints[before.rank] = watchpoints
    try:
        server.resume_quietly("continue" if gdb.selected_thread() is not None else "run")
    finally:
        server.ask("cancel")  # If gdb has failed on the way, its next step would make the move.
        after = server.position()
        for point in resting_watchpoints.pop(after.rank, []) if after is not None else []:
            if point.is_valid():
                point.enabled = True
    for number in (number for number, point in zip(numbers, watchpoints) if not point.is_valid()):
        gdb.write(f"{server.PREFIX}gdb has deleted watchpoint {number} with its frame; watch -l outlasts a jump\n")
    show_position()


def attach(address: str) -> None:
    """Attach to a `mpirr debug --listen`.
Usage: mpirr attach 127.0.0.1:PORT"""
    # The server names files on this machine, and may replay for a long time before it answers.
    for setting in ("sysroot", "remotetimeout 1000000", "unwindonsignal on"):
        gdb.execute(f"set {setting}")
    connect = f"target extended-remote {address}"
    server.run_quietly(connect)
    # Editors begin with these settings, which gdb refuses while attached. The server on a private socket waits.
    for setting in ("mi-async", "non-stop") if address.startswith("/") else ():
        gdb.execute(f"define set hook-{setting}\ndisconnect\nend")
        gdb.execute(f"define set hookpost-{setting}\n{connect}\nend")
    show_position()


def where(arguments: str) -> None:
    """Show the rank, and the MPI call that it is in or has made last."""
    gdb.write(server.ask(f"where {arguments}") + "\n")


def calls(arguments: str) -> None:
    """List the rank's MPI calls around the present one, or around call N.
Usage: mpirr calls [N [COUNT]]"""
    gdb.write(server.ask(f"calls {arguments}") + "\n")


def goto(arguments: str) -> None:
    """Go forwards or backwards to where the rank begins its MPI call N, to its start, to its end, or to the
instruction that makes the first NaN which it sends.
Usage: mpirr goto N|start|end|nan"""
    move(f"goto {arguments}")


def rank(arguments: str) -> None:
    """Switch to rank R: where you left it, at first at its start, or at a place as in `mpirr goto`.
Usage: mpirr rank R [N|start|end]"""
    move(f"rank {arguments}")


def sender(arguments: str) -> None:
    """Switch to the rank that sent a message, at the call that sent it.
Usage: mpirr sender [N]
The message is the one that call N received or posted, by default the last before the present.
From a broadcast or scatter, it goes to the root's call."""
    move(f"sender {arguments}")


def python(_arguments: str) -> None:
    """Show the Python frames of the selected thread, innermost first. It needs no debug information."""
    text = gdb.parse_and_eval("((char *(*)(void)) mpirr_python_stack)()").string(errors="replace")
    if not text:
        raise gdb.GdbError(f"{server.PREFIX}this thread is in no code of Python 3.8 to 3.14")
    for number, line in enumerate(text.splitlines()):
        gdb.write(f"#{number:<2} {line.encode('unicode_escape').decode() if not line.isprintable() else line}\n")


class Prefix(gdb.Command):  # type: ignore[misc]
    """Move among the MPI calls and the ranks of a recording."""

    def __init__(self) -> None:
        super().__init__("mpirr", gdb.COMMAND_RUNNING, gdb.COMPLETE_COMMAND, prefix=True)

    def invoke(self, arguments: str, _from_tty: bool) -> None:
        if arguments:
            raise gdb.GdbError(f'{server.PREFIX}there is no command "{arguments}"; try "help mpirr"')
        gdb.execute("help mpirr")


class Subcommand(gdb.Command):  # type: ignore[misc]
    def __init__(self, action: Callable[[str], None]) -> None:
        self.__doc__ = action.__doc__
        self._action = action
        super().__init__(f"mpirr {action.__name__}", gdb.COMMAND_RUNNING, gdb.COMPLETE_NONE)

    def invoke(self, arguments: str, _from_tty: bool) -> None:
        self.dont_repeat()
        try:
            self._action(arguments)
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None


def prompt(_previous: str) -> Optional[str]:
    thread = gdb.selected_thread()
    if thread is not None and thread.is_running():
        return None
    position = server.position()
    if position is None:
        return "(gdb) "
    return f"(gdb rank {position.rank} call {position.call}{', differs' if position.first_difference else ''}) "


def register() -> None:
    Prefix()
    for action in (attach, where, calls, goto, rank, sender, python):
        Subcommand(action)
    gdb.prompt_hook = prompt
