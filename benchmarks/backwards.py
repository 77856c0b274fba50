"""Times going backwards in mpirr debug, on both engines, against a forward replay of the same rank."""

import argparse
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from jobs import LOOPBACK, MPIRR

SOURCE = Path(__file__).resolve().parent / "workloads" / "backwards.c"

# Label, gdb command, and what its output must hold.
STEPS = [
    ("", "watch marker", "Hardware watchpoint"),
    ("reverse-continue to a write 100 calls back", "reverse-continue", "Old value"),
    ("the following one, 100 calls further", "reverse-continue", "New value = 0"),
    ("", "delete", ""),
    ("reverse-next to the start of the line", "reverse-next", "marker = sum"),
    ("reverse-next over an MPI call", "reverse-next", "MPI_Allreduce"),
    ("reverse-next over a million iterations", "reverse-next", "compute(round)"),
    ("", "mpirr goto end", "volatile"),
    ("", "reverse-next", "volatile"),
    ("reverse-next from the crash", "reverse-next", "total += 1"),
    ("reverse-next into a loop of 1,000 rounds", "reverse-next", "i < 1000"),
    ("reverse-next within that loop", "reverse-next", "total ^= marker"),
]


def time_replay(engine: str, directory: str) -> float:
    start = time.monotonic()
    status = subprocess.run([MPIRR, "replay", "rec", "-r", "0", "--engine", engine], cwd=directory,
                            capture_output=True, check=False).returncode
    if status != 139:
        raise SystemExit(f"the replay ended with status {status}")
    return time.monotonic() - start


def time_steps(engine: str, directory: str) -> list[float]:
    clock = "-ex=python import time; print(f'@{time.monotonic()}@')"
    commands = [word for _, command, _ in STEPS for word in (f"-ex={command}", clock)]
    output = subprocess.run([MPIRR, "debug", "rec", "-r", "0", "--engine", engine, "--at", "end", "--", "-nx", "-batch",
                             clock, *commands], cwd=directory, stdout=subprocess.PIPE, text=True, check=True).stdout
    pieces = re.split(r"@([\d.]+)@", output)
    for (_, command, expected), printed in zip(STEPS, pieces[2::2]):
        if expected not in printed:
            raise SystemExit(f"{command} did not lead to '{expected}':\n{output}")
    clocks = [float(text) for text in pieces[1::2]]
    return [after - before for before, after in zip(clocks, clocks[1:])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mpicc", default="mpicc.mpich")
    parser.add_argument("--mpirun", default="mpirun.mpich")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run([options.mpicc, "-g", "-O0", SOURCE, "-o", "program"], cwd=directory, check=True)
        subprocess.run([options.mpirun, "-np", "1", MPIRR, "record", "-o", "rec", "--engine", "rr", "./program"],
                       cwd=directory, env={**os.environ, **LOOPBACK, "MPIRR_RR_COUNTERS": "0"}, capture_output=True,
                       check=False)
        columns = [[time_replay(engine, directory), *time_steps(engine, directory)]
                   for engine in ("rr", "calls")]
    print("| | `rr` | `calls` |\n|---|---|---|")
    for label, under_rr, under_calls in zip(["mpirr replay of the whole rank", *(step[0] for step in STEPS)], *columns):
        if label:
            print(f"| {label} | {under_rr:.2f} s | {under_calls:.2f} s |")


if __name__ == "__main__":
    main()
