"""Lines of test programs, found by a comment such as `// @crash`, so that no test holds a line number."""

from pathlib import Path

from .paths import PROGRAMS


def marked_line(source, mark):
    """As mpirr prints it: "faults.c:12"."""
    lines = (PROGRAMS / source).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if line.endswith(f"@{mark}")]
    return f"{Path(source).name}:{number}"


def line_of(location):
    """The same for a location in mpirr's JSON."""
    return f"{Path(location['file']).name}:{location['line']}"
