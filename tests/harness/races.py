"""The programs of benchmarks/races, each of which has a bug that its own timing hides."""

import re

from .paths import SOURCE

RACES = SOURCE / "benchmarks/races"


def race_program(mpi, name, *flags):
    """Returns the number of ranks that it wants, and the program."""
    ranks = int(re.match(r"// (\d+) rank", (RACES / name).read_text())[1])
    return ranks, mpi.compile(RACES / name, "-fopenmp", "-pthread", *flags)


def race_line(name):
    """As mpirr prints it."""
    lines = (RACES / name).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if "// the race" in line]
    return f"{name}:{number}"
