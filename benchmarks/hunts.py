#!/usr/bin/env python3
"""How many runs `mpirr hunt` needs for each program in races/, beside plain repetition, and what chaos costs."""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from jobs import DEADLINE, LOOPBACK, MPIRR

RACES = Path(__file__).resolve().parent / "races"
MOST_RUNS = 30


def start(words: list[str], directory: Path) -> subprocess.Popen[str]:
    """In a directory that is empty again."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    return subprocess.Popen(words, cwd=directory, env={**os.environ, **LOOPBACK}, stdin=subprocess.DEVNULL, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def record(words: list[str], directory: Path) -> tuple[bool, float]:
    """Whether it failed, and its time."""
    began = time.monotonic()
    job = start(words, directory)
    job.communicate(timeout=DEADLINE)
    return job.returncode != 0, time.monotonic() - began


def hunt(words: list[str], directory: Path) -> tuple[int, list[float]]:
    """The runs to the first failure, or one more than the most, and the time of each chaotic run that did not hang."""
    times = []
    with start([MPIRR, "hunt", f"--runs={MOST_RUNS}", "--", *words], directory) as job:
        for line in job.stdout or ():
            if not (run := re.match(r"mpirr: run (\d+), .*: (\w+) after ([\d.]+) (m?s)$", line)):
                continue
            if run[1] != "1" and run[2] != "stopped":
                times.append(float(run[3]) / (1000 if run[4] == "ms" else 1))
            if run[2] != "passed":
                job.terminate()  # The explanation is not measured.
                job.communicate()
                return int(run[1]), times
    return MOST_RUNS + 1, times


def measure(source: Path, options: argparse.Namespace, scratch: Path) -> float:
    first_line = source.read_text().splitlines()[0]
    engine = "rr" if "threads" in first_line else "calls"
    program = str(scratch / source.stem)
    compiler = "mpicxx.mpich" if source.suffix == ".cc" else "mpicc.mpich"
    subprocess.run([compiler, "-g", "-w", "-fopenmp", "-pthread", source, "-o", program], check=True)
    recorder = ["mpiexec.mpich", "-n", first_line.split()[1], MPIRR, "record", f"--engine={engine}"]
    plain = [record([*recorder, "--timeout=10", program], scratch / "job") for _ in range(options.plain)]
    hunts = [hunt([*recorder, f"--chaos={100 * number}", program], scratch / "job") for number in range(options.hunts)]
    runs = [count for count, _ in hunts]
    usual = statistics.median(seconds for _, seconds in plain)
    longest = max((seconds for _, times in hunts for seconds in times), default=0)
    print(f"| `{source.name}` | `{engine}` | {sum(failed for failed, _ in plain)} | "
          f"{statistics.median(runs):g} | {max(runs)} | {f'{longest / usual:.1f}' if longest else ''} |", flush=True)
    return statistics.median(runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plain", type=int, default=200, help="plain recordings of each program")
    parser.add_argument("--hunts", type=int, default=5, help="hunts of each, with different seeds")
    parser.add_argument("sources", nargs="*", type=Path, help="by default, all")
    options = parser.parse_args()
    print(f"| Program | Engine | Failures in {options.plain} plain runs | Median runs | Most runs | Longest ÷ plain |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        medians = [measure(source, options, Path(scratch)) for source in options.sources or sorted(RACES.glob("*.c*"))]
    print(f"\nMedian over the programs: {statistics.median(medians):g}")


if __name__ == "__main__":
    main()
