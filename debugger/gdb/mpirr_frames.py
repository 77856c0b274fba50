"""Hides the frames of mpirr and rr. Of a run of them, the function that the program called stays."""

import itertools
import os
from typing import Any, Iterator

import gdb

OWN_LIBRARIES = ("libmpirr_", "librrpreload", "librrpage", "librraudit")
RUNTIME_LIBRARIES = ("libc.so", "libgfortran.so", "libstdc++.so", "libgcc_s.so")
RR_PAGE = range(0x6FFD0000, 0x70002000)


def library_of(frame: gdb.Frame) -> str:
    return os.path.basename(gdb.solib_name(frame.pc()) or "")


def is_own(frame: gdb.Frame) -> bool:
    return frame.pc() in RR_PAGE or library_of(frame).startswith(OWN_LIBRARIES)


def is_interface(frame: gdb.Frame) -> bool:
    """Whether an own frame stands in for a function of MPI or the C library."""
    name = frame.name() or "_"
    return library_of(frame).startswith("libmpirr_") and name.isidentifier() and not name.startswith(("_", "mpirr_"))


def frames_outwards() -> Iterator[gdb.Frame]:
    frame = gdb.newest_frame()
    while frame is not None:
        yield frame
        frame = frame.older()


def is_foreign(frame: gdb.Frame) -> bool:
    return is_own(frame) or library_of(frame).startswith("libmpi")


def select_program_frame() -> None:
    """Selects the innermost frame that is not of mpirr, MPI or a language's runtime, as if the user had typed `up`."""
    def is_programs(frame: gdb.Frame) -> bool:
        is_runtimes = library_of(frame).startswith(RUNTIME_LIBRARIES) or frame.name() == "_start"
        return not is_foreign(frame) and not is_runtimes

    next(filter(is_programs, frames_outwards()), gdb.newest_frame()).select()


class OwnFrameFilter:
    name = "mpirr"
    priority = 100
    enabled = True

    def filter(self, frames: Iterator[Any]) -> Iterator[Any]:
        for own, run in itertools.groupby(frames, lambda decorator: is_own(decorator.inferior_frame())):
            if own:
                yield from [decorator for decorator in run if is_interface(decorator.inferior_frame())][-1:]
            else:
                yield from run


def register() -> None:
    gdb.frame_filters[OwnFrameFilter.name] = OwnFrameFilter()
    gdb.execute('interpreter-exec mi "-enable-frame-filters"', to_string=True)  # Editors do not ask for them.
