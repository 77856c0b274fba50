"""Compares the speed of jobs to within a percent, on a machine whose own speed varies by far more.

Whole runs would each meet other weather. So all the jobs are started at once, and take turns of a few hundredths of a
second: one runs a block of steps and times it, while the ranks of the others are stopped.
"""

import os
import re
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median, stdev

from jobs import DEADLINE, LOOPBACK, Runner, descendants


@dataclass
class Workload:
    program: list[str]  # It takes its orders on standard input, and ends with that.
    block: str  # The order for one turn, which it answers with "Loop time of SECONDS".
    opening: str  # The same for its first block, which does not count.


class Player:
    def __init__(self, runner: Runner, way: str, workload: Workload) -> None:
        self._workload = workload
        self._job = subprocess.Popen(runner.command(way, workload.program, f"rec-{way}"), cwd=runner.directory,
                                     env={**os.environ, **LOOPBACK}, text=True, bufsize=1, stdin=subprocess.PIPE,
                                     stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self._ranks: list[int] = []
        self.seconds = 0.0  # In all its blocks.

    def __enter__(self) -> "Player":
        return self

    def __exit__(self, *failure: object) -> None:
        self._signal_ranks(signal.SIGCONT)
        try:
            output = self._job.communicate(timeout=DEADLINE)[0]
        finally:
            self._job.terminate()
        if self._job.returncode != 0 and not failure[0]:
            raise SystemExit(f"{self._job.args!r} failed with status {self._job.returncode}:\n{output[-2000:]}")

    @property
    def pid(self) -> int:
        return self._job.pid

    def warm_up(self) -> None:
        self._order(self._workload.opening)
        name = Path(self._workload.program[0]).name
        self._ranks = [pid for pid, command in descendants(self.pid) if command == name]
        if not self._ranks:
            raise SystemExit(f"the ranks of {self._job.args!r} are not below it; use a launcher that forks them")
        self._signal_ranks(signal.SIGSTOP)

    def take_turn(self, block: str = "") -> float:
        self._signal_ranks(signal.SIGCONT)
        seconds = self._order(block or self._workload.block)
        self._signal_ranks(signal.SIGSTOP)
        return seconds

    def _order(self, text: str) -> float:
        assert self._job.stdin and self._job.stdout
        deadline = threading.Timer(DEADLINE, self._job.terminate)
        deadline.start()
        try:
            self._job.stdin.write(text + "\n")
            said = ""
            for line in self._job.stdout:
                if found := re.search(r"Loop time of ([\d.]+)", line):
                    self.seconds += float(found[1])
                    return float(found[1])
                said += line
            raise SystemExit(f"{self._job.args!r} has ended early:\n{said[-2000:]}")
        finally:
            deadline.cancel()

    def _signal_ranks(self, number: int) -> None:
        # Once the launcher has ended, the numbers may be those of other processes.
        for pid in self._ranks if self._job.poll() is None else []:
            try:
                os.kill(pid, number)
            except ProcessLookupError:
                continue


@contextmanager
def started(runner: Runner, ways: Sequence[str], workload: Workload) -> Iterator[list[Player]]:
    """A job for each way, which records into rec-WAY."""
    with ExitStack() as stack:
        players = []
        for way in ways:
            players.append(stack.enter_context(Player(runner, way, workload)))
            players[-1].warm_up()
        yield players


def play(players: Sequence[Player], turns: int) -> list[float]:
    """The time of each of the other players to that of the first: the median, as the host takes some turns away."""
    ratios = []
    for turn in range(turns):
        order = players if turn % 2 else players[::-1]
        seconds = {player: player.take_turn() for player in order}
        ratios.append([seconds[player] / seconds[players[0]] for player in players[1:]])
    return [median(column) for column in zip(*ratios)]


def with_error(ratios: Sequence[float]) -> str:
    """The mean, and twice its standard error."""
    error = f" ± {2 * stdev(ratios) / len(ratios) ** 0.5:.3f}" if len(ratios) > 1 else ""
    return f"{mean(ratios):.3f}x{error}"
