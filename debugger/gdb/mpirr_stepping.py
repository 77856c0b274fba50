"""Keeps gdb's stepping commands on the program's own lines."""

import re
from typing import Optional

import gdb

import mpirr_frames
import mpirr_server as server


def start_before_call(frame: gdb.Frame) -> Optional[int]:
    """An address from which to disassemble up to the frame's present call: that of its line, or of its function."""
    if frame.find_sal().symtab is not None:
        return int(frame.find_sal().pc)
    offset = re.search(r" \+ (\d+) in section", server.capture(f"info symbol {frame.pc() - 1:#x}"))
    return int(frame.pc() - 1 - int(offset[1])) if offset else None


class CallInFrame(gdb.Breakpoint):  # type: ignore[misc]
    """The instruction by which one frame made its present call. Other frames of the function pass it."""

    def __init__(self, frame: gdb.Frame, start: int) -> None:
        call = frame.architecture().disassemble(start, frame.pc() - 1)[-1]
        super().__init__(f"*{call['addr']:#x}", internal=True)
        self.silent = True
        self._frame = frame

    def stop(self) -> bool:
        return bool(gdb.newest_frame() == self._frame)


def return_to_call(frame: Optional[gdb.Frame]) -> bool:
    """Goes back to just before the frame made its call. False if there is no such place to go to."""
    if frame is None or frame == gdb.newest_frame() or (start := start_before_call(frame)) is None:
        return False
    call = CallInFrame(frame, start)
    try:
        server.resume_quietly("with exec-direction forward -- reverse-continue")
    finally:
        call.delete()
    return True


def frame_with_source() -> Optional[gdb.Frame]:
    """The C library's lines do not count for a caller: it calls main too, in a program that has none."""
    def counts(frame: gdb.Frame) -> bool:
        is_libc_caller = frame != gdb.newest_frame() and mpirr_frames.library_of(frame).startswith("libc.so")
        return frame.find_sal().symtab is not None and not mpirr_frames.is_foreign(frame) and not is_libc_caller

    return next(filter(counts, mpirr_frames.frames_outwards()), None)


def leave_wrapper() -> None:
    """At the start of an MPI call, a step should count from the program's line, not from mpirr's insides."""
    position = server.position()
    if position is not None and position.is_start_of_call:
        return_to_call(frame_with_source())


class ReverseCommand(gdb.Command):  # type: ignore[misc]
    """Takes the place of gdb's command, since a hook after that would run while the rank still does."""

    def __init__(self, forward: str) -> None:
        self.__doc__ = gdb.execute(f"help reverse-{forward}", to_string=True).split(f"-{forward}, r{forward[0]}\n")[-1]
        self._forward = forward
        self._met_breakpoint = False
        gdb.events.stop.connect(self._note_stop)
        super().__init__(f"reverse-{forward}", gdb.COMMAND_RUNNING, gdb.COMPLETE_NONE)

    def _note_stop(self, event: gdb.StopEvent) -> None:
        self._met_breakpoint = isinstance(event, gdb.BreakpointEvent)

    def invoke(self, arguments: str, from_tty: bool) -> None:
        if gdb.parameter("exec-direction") == "reverse":
            raise gdb.GdbError(f"Already in reverse mode. Use '{self._forward}' or 'set exec-dir forward'.")
        try:
            self._move(arguments, from_tty)
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None

    def _move(self, arguments: str, from_tty: bool) -> None:
        finishes = self._forward == "finish"
        caller = gdb.selected_frame().older() if finishes else None
        # In code without lines, gdb may not even find the function's bounds.
        if not finishes:
            return_to_call(frame_with_source())
        gdb.execute(f"with exec-direction reverse -- {self._forward} {arguments}", from_tty)
        if arguments.endswith("&") or self._met_breakpoint:
            return
        # gdb 13 finishes at the latest entry into the function, even if that was a deeper call of a recursion. And
        # it stops in code without lines if a call ended in a throw, or in a tail call as an OpenMP region does.
        wanted = caller if finishes else frame_with_source()
        if wanted is not None and wanted.is_valid() and return_to_call(wanted):
            gdb.execute("frame")


def register() -> None:
    for command in ("next", "step", "until", "advance"):
        gdb.execute(f"define hook-{command}\npython mpirr_stepping.leave_wrapper()\nend")
    for command in ("next", "step", "finish"):
        ReverseCommand(command)
