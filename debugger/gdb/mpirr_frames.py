"""Hides the frames of mpirr and rr. Of a run of them, the function that the program called stays."""

import itertools
import os
from typing import Any, Iterator, Optional

import gdb

OWN_LIBRARIES = ("libmpirr_", "librrpreload", "librrpage", "librraudit")
RR_PAGE = range(0x6FFD0000, 0x70002000)


def is_own(frame: gdb.Frame) -> bool:
    library: Optional[str] = gdb.solib_name(frame.pc())
    return frame.pc() in RR_PAGE or (library is not None and os.path.basename(library).startswith(OWN_LIBRARIES))


def is_interface(frame: gdb.Frame) -> bool:
    """Whether an own frame stands in for a function of MPI or the C library."""
    library = os.path.basename(gdb.solib_name(frame.pc()) or "")
    name = frame.name() or "_"
    return library.startswith("libmpirr_") and name.isidentifier() and not name.startswith(("_", "mpirr_"))


def frames_outwards() -> Iterator[gdb.Frame]:
    frame = gdb.newest_frame()
    while frame is not None:
        yield frame
        frame = frame.older()


def select_program_frame() -> None:
    """Selects the innermost frame that is not mpirr's, as if the user had typed `up`."""
    next(itertools.dropwhile(is_own, frames_outwards()), gdb.newest_frame()).select()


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
