"""Prints what recording and replaying cost, as a Markdown table of medians, or of means ± twice their error."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from jobs import MPIRR, Measures, Runner, stored_bytes, tree_memory
from turns import Workload, play, started, with_error

WORKLOADS = Path(__file__).resolve().parent / "workloads"
MIB = 1 << 20
MELT = ["lmp", "-log", "none", "-in", str(WORKLOADS / "melt.lammps")]
MELT_IN_TURNS = Workload([*MELT[:3], "-var", "steps", "40"], "run 20 pre no post no", f"include '{MELT[-1]}'")
WAYS = ["hand", "rr", "calls", "order", "rerun"]

# A process keeps its luck in memory for life, so many short-lived sets of jobs resolve more than one long one.
SETS_PER_ROUND = 3
TURNS_PER_SET = 16

Row = tuple[str, dict[str, str]]


class Bench:
    def __init__(self, runner: Runner, program: str, options: argparse.Namespace, ways: list[str]) -> None:
        self.runner, self.program = runner, program
        self.rounds, self.steps, self.minutes = options.rounds, options.steps, options.minutes
        self.ways, self.reruns = [way for way in ways if way != "rerun"], "rerun" in ways

    def medians(self, measure: Callable[[str], list[float]], ways: list[str] | None = None,
                once: bool = False) -> dict[str, list[float]]:
        """`once` is for sizes and shares of a core, which take long to measure and vary little."""
        chosen = [way for way in self.ways if ways is None or way in ways]
        rounds = [{way: measure(way) for way in chosen} for _ in range(1 if once else self.rounds)]
        return {way: [median(column) for column in zip(*(one[way] for one in rounds))] for way in chosen}

    def run(self, way: str, workload: str, count: int, ranks: int = 2, watch_memory: bool = False) -> Measures:
        return self.runner.run(way, [self.program, workload, str(count)], ranks, watch_memory)

    def fine_ratios(self, runner: Runner, workload: Workload) -> dict[str, str]:
        """For the engines whose cost is lost in the noise of whole runs."""
        ways = [way for way in self.ways if way in ("calls", "order")]
        sets = []
        for _ in range(self.rounds * SETS_PER_ROUND if ways else 0):
            with started(runner, ["native", *ways], workload) as players:
                sets.append(play(players, TURNS_PER_SET))
        return {way: with_error(column) for way, column in zip(ways, zip(*sets))}

    def rerun_rows(self, title: str, runner: Runner, command: list[str]) -> Iterator[Row]:
        """A rerun's clocks are the recorded ones, so it cannot time turns. Each lies between two native jobs."""
        if not self.reruns:
            return
        runner.run("order", command)
        kept = runner.directory / "rec-kept"
        shutil.rmtree(kept, ignore_errors=True)
        (runner.directory / "rec").rename(kept)
        native, found = [runner.run("native", command).wall], []
        for _ in range(2 * self.rounds):
            rerun = runner.rerun(kept.name).wall
            native.append(runner.run("native", command).wall)
            found.append(2 * rerun / sum(native[-2:]))
        yield f"{title}, whole job", {"native": f"{median(native):.2f} s", "rerun": with_error(found)}

    def own_in_turns(self, workload: str, count: int) -> Workload:
        return Workload([self.program, workload, "-"], str(count), str(count))

    def stencil(self) -> Iterator[Row]:
        def measure(way: str) -> list[float]:
            job = self.run(way, "stencil", self.steps)
            return [job.loop, self.runner.replay().wall if way in ("rr", "calls") else job.wall]

        found = self.medians(measure, ["native", "tcp", "hand", "rr", "calls"])
        title, cells = ratios("Stencil, loop time", {way: loop for way, (loop, _) in found.items()})
        yield title, cells | self.fine_ratios(self.runner, self.own_in_turns("stencil", 160))
        if {"rr", "calls"} & set(found):
            yield ratios("Replay of one stencil rank, to the native job",
                         {way: wall for way, (_, wall) in found.items() if way in ("native", "rr", "calls")})
        yield from self.rerun_rows("Stencil", self.runner, [self.program, "stencil", str(self.steps)])

    def farm(self) -> Iterator[Row]:
        tasks = 50_000
        loop = self.run("native", "farm", tasks).loop
        yield "Task farm, loop time", {"native": f"{loop:.2f} s, {2 * loop / tasks * 1e6:.0f} µs a task"} | (
            self.fine_ratios(self.runner, self.own_in_turns("farm", 800)))
        yield from self.rerun_rows("Task farm", self.runner, [self.program, "farm", str(tasks)])

    def lammps_runner(self) -> Runner:
        if not shutil.which("lmp"):
            raise SystemExit("LAMMPS (lmp) is not installed; install it, or name the other workloads")
        # Debian builds it for Open MPI.
        return Runner(["mpiexec.openmpi", "--allow-run-as-root"], self.runner.directory, self.runner.has_counters)

    def lammps(self) -> Iterator[Row]:
        runner = self.lammps_runner()

        def measure(way: str) -> list[float]:
            job = runner.run(way, MELT)
            if way != "calls":
                return [job.loop]
            return [job.loop, runner.journal_bytes() / runner.calls(), self.seconds_to_write(job.stored // 2)]

        found = self.medians(measure, ["native", "tcp", "hand", "rr", "calls"])
        title, cells = ratios("LAMMPS melt, loop time", {way: loop for way, (loop, *_) in found.items()})
        cells |= self.fine_ratios(runner, MELT_IN_TURNS)
        if "calls" in found:
            cells["calls"] += f"; writing a rank's bytes to a file takes {found['calls'][2] / found['native'][0]:.1%}"
        yield title, cells
        yield from sizes("LAMMPS melt", found)
        yield from self.rerun_rows("LAMMPS melt", runner, MELT)

    def growth(self) -> Iterator[Row]:
        """Sizes hardly vary, so one round will do."""
        runner = self.lammps_runner()
        calls, order = ([runner.run(way, [*MELT, "-var", "steps", str(steps)]).stored / 2 for steps in (1000, 2000)]
                        for way in ("calls", "order"))
        for title, full, bare in (("each further 1000 steps", calls[1] - calls[0], order[1] - order[0]),
                                  ("the whole of 1000 steps", calls[0], order[0])):
            yield f"LAMMPS melt, a rank's recording: {title}", {
                "calls": f"{full / 1e6:.1f} MB", "order": f"{bare / 1e6:.3f} MB, 1/{full / bare:.0f}"}

    def long(self) -> Iterator[Row]:
        """One recorded job runs on and on. After every 2000 steps, it takes a few turns with a native one."""
        runner = self.lammps_runner()
        found, memory, seconds = [], [], 0.0
        with started(runner, ["native", "order"], MELT_IN_TURNS) as players:
            while seconds < 60 * self.minutes:
                seconds += players[1].take_turn("run 2000 pre no post no")
                found += play(players, 4)
                memory.append(tree_memory(players[1].pid) / 2 / MIB)
        title = f"LAMMPS melt for {seconds / 60:.1f} minutes"
        yield f"{title}: loop time", {"order": with_error(found)}
        size = stored_bytes(runner.directory / "rec-order", 0) / 2e6
        yield f"{title}: a rank's recording", {"order": f"{size:.1f} MB, {size / seconds:.2f} MB/s"}
        yield f"{title}: most memory per rank, in the first tenth and in all", {
            "order": f"{max(memory[:len(memory) // 10 + 1]):.1f} and {max(memory):.1f} MiB"}
        start = time.monotonic()
        subprocess.run([MPIRR, "why", "rec-order"], cwd=runner.directory, stdout=subprocess.DEVNULL, check=True)
        yield f"{title}: mpirr why", {"order": f"{time.monotonic() - start:.1f} s"}
        if self.reruns:
            wall = runner.rerun("rec-order", limit=10 * seconds + 60).wall
            yield f"{title}: whole job, to the recorded one's loops", {"rerun": f"{wall / players[1].seconds:.2f}x"}

    def table(self) -> Iterator[Row]:
        steps = 30

        def measure(way: str) -> list[float]:
            job = self.run(way, "table", steps)
            return [job.loop, job.wall - job.loop, job.stored / MIB]

        found = self.medians(measure, ["native", "calls"])
        yield ratios(f"Shared table of 1 GiB, {steps} steps", {way: loop for way, (loop, *_) in found.items()})
        yield "Shared table: the rest of the job", {
            way: f"{rest:.2f} s" + (f", {size:.0f} MiB" if size else "") for way, (_, rest, size) in found.items()}

    def pingpong(self) -> Iterator[Row]:
        def measure(way: str) -> list[float]:
            count = {"tcp": 50_000, "rr": 50_000, "hand": 3000}.get(way, 2_000_000)
            microseconds = self.run(way, "pingpong", count).loop / count / 2 * 1e6
            return [microseconds, self.runner.journal_bytes() / count / 2 if way == "calls" else 0]

        found = self.medians(measure)
        latency = {way: microseconds for way, (microseconds, _) in found.items()}
        cells = {way: f"{value:.2f} µs" for way, value in latency.items()}
        for way in {"hand", "rr"} & set(cells):
            cells[way] += f", {latency[way] / latency['tcp']:.2f}x TCP"
        for way in {"calls", "order"} & set(cells):  # One way is a send and a receive.
            cells[way] += f", +{(latency[way] - latency['native']) * 500:.0f} ns a call"
        yield "8-byte ping-pong, one way", cells
        yield from sizes("Ping-pong", found)

    def instructions(self) -> Iterator[Row]:
        if not shutil.which("valgrind"):
            raise SystemExit("valgrind is not installed; install it, or name the other workloads")
        profile = self.runner.directory / "profile"

        def count(way: str, echoes: int) -> int:
            self.runner.run(way, ["valgrind", "--tool=callgrind", f"--callgrind-out-file={profile}", self.program,
                                  "echo", str(echoes)], ranks=1)
            return int(profile.read_text().rpartition("totals:")[2])

        # An echo is two calls. Counts do not vary, so one round will do.
        native, calls = ((count(way, 51_000) - count(way, 1000)) / 100_000 for way in ("native", "calls"))
        yield "Instructions of a small call", {"native": f"{native:.0f}", "calls": f"{calls - native:+.0f}"}

    def stream(self) -> Iterator[Row]:
        def measure(way: str) -> list[float]:
            count = {"hand": 30, "rr": 200}.get(way, 1000)
            speed = count * MIB * 8e-9 / self.run(way, "stream", count).loop
            return [speed, count * MIB * 8e-9 / self.seconds_to_write(count * MIB) if way == "calls" else 0]

        found = self.medians(measure)
        yield "1 MiB messages", {
            way: f"{speed:.1f} Gb/s" + (f", {speed / file:.0%} of a file's {file:.1f}" if file else "")
            for way, (speed, file) in found.items()}

    def seconds_to_write(self, size: int) -> float:
        """To a new file, and like a recording without a sync. Memory that one had just freed would be quicker."""
        block = memoryview(os.urandom(MIB))
        with tempfile.TemporaryFile(dir=self.runner.directory, buffering=0) as file:
            start = time.monotonic()
            for done in range(0, size, MIB):
                file.write(block[:size - done])
            return time.monotonic() - start

    def wait(self) -> Iterator[Row]:
        return self.waiting("A rank that waits", "wait", ["native", "hand", "rr", "calls", "order"])

    def poll(self) -> Iterator[Row]:
        return self.waiting("A rank that waits with MPI_Test and MPI_Wtime", "poll", ["native", "rr", "calls", "order"])

    def waiting(self, title: str, workload: str, ways: list[str]) -> Iterator[Row]:
        def measure(way: str) -> list[float]:
            short, long = self.run(way, workload, 1), self.run(way, workload, 6)
            return [(long.stored - short.stored) / 5000, (long.cpu - short.cpu) / 5]

        yield title, {way: f"{max(growth, 0):.1f} KB/s, {max(load, 0):.0%} of a core"
                      for way, (growth, load) in self.medians(measure, ways, once=True).items()}

    def startup(self) -> Iterator[Row]:
        def measure(way: str) -> list[float]:
            job = self.run(way, "ring", 0)
            return [job.wall, job.stored / MIB]

        found = self.medians(measure, ["native", "hand", "rr", "calls", "order"])
        native = found.pop("native")[0]
        yield "Start-up and exit", {"native": f"{native * 1000:.0f} ms"} | {
            way: f"{(wall - native) * 1000:+.0f} ms, {size:.1f} MiB" for way, (wall, size) in found.items()}

    def memory(self) -> Iterator[Row]:
        found = self.medians(lambda way: [self.run(way, "stencil", steps, watch_memory=True).memory / 2 / MIB
                                          for steps in (3000, 30000)], ["native", "rr", "calls", "order"], once=True)
        native = found.pop("native")
        yield "Memory per rank, at 1 and 10 times the length", {"native": f"{native[0]:.0f} MiB"} | {
            way: f"{short - native[0]:+.1f} and {long - native[1]:+.1f} MiB" for way, (short, long) in found.items()}

    def ranks(self) -> Iterator[Row]:
        for ranks in (2, 8, 32):
            def measure(way: str) -> list[float]:
                job = self.run(way, "ring", 100, ranks)
                return [job.cpu / ranks, job.stored / ranks / MIB]

            yield f"Ring of {ranks}: CPU and disk per rank", {
                way: f"{cpu:.2f} s" + (f", {size:.2f} MiB" if size else "")
                for way, (cpu, size) in self.medians(measure, ["native", "rr", "calls", "order"], once=True).items()}


def ratios(title: str, seconds: dict[str, float]) -> Row:
    native = seconds["native"]
    return title, {way: f"{value / native:.2f}x" for way, value in seconds.items()} | {"native": f"{native:.2f} s"}


def sizes(workload: str, found: dict[str, list[float]]) -> Iterator[Row]:
    if "calls" in found:
        yield f"{workload}: bytes per call, besides data", {"calls": f"{found['calls'][1]:.1f}"}


def main() -> None:
    names = ["stencil", "lammps", "farm", "growth", "table", "pingpong", "instructions", "stream", "wait", "poll",
             "startup", "memory", "ranks"]
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("workloads", nargs="*", default=names, metavar="WORKLOAD",
                        help=f"{' '.join(names)}; and only if it is named, long")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=10000, help="of the stencil, where whole runs are compared")
    parser.add_argument("--minutes", type=float, default=10, help="of the long run; its rerun takes as many again")
    parser.add_argument("--ways", default=",".join(WAYS), help="those to compare with native; rr brings plain TCP")
    parser.add_argument("--mpicc", default="mpicc.mpich", help="a command, with its arguments")
    parser.add_argument("--mpiexec", default="mpiexec.mpich -bind-to core", help="a command, with its arguments")
    options = parser.parse_args()
    named = options.ways.split(",")
    if unknown := set(options.workloads) - {*names, "long"} | set(named) - set(WAYS):
        parser.error(f"there is no {', '.join(unknown)}")
    ways = ["native", *(["tcp"] if {"hand", "rr"} & set(named) else []), *named]

    probe = json.loads(subprocess.check_output([MPIRR, "probe-rr"]))
    with tempfile.TemporaryDirectory(prefix="bench-", dir=Path(MPIRR).parents[1]) as scratch:
        program = f"{scratch}/workloads"
        subprocess.run([*options.mpicc.split(), "-O2", "-g", "-o", program, WORKLOADS / "workloads.c"], check=True)
        runner = Runner(options.mpiexec.split(), Path(scratch), probe["counters"])
        bench = Bench(runner, program, options, ways)
        print(f"| | {' | '.join(ways)} |\n|{'---|' * (len(ways) + 1)}")
        failures = []
        for name in options.workloads:
            try:
                for title, cells in getattr(bench, name)():
                    print(f"| {title} | {' | '.join(cells.get(way, '') for way in ways)} |", flush=True)
            except SystemExit as failure:  # The other parts are still worth their minutes.
                failures.append(f"{name}: {failure}")
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
