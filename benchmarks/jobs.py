"""Runs one job in one of the ways that the benchmark compares, and measures it."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(os.environ.get("MPIRR_BUILD", Path(__file__).resolve().parents[1] / "build"))
MPIRR = str(BUILD / "bin" / "mpirr")
DEADLINE = 600

LOOPBACK = {name: "lo" for name in (
    "FI_TCP_IFACE", "UCX_NET_DEVICES", "HYDRA_IFACE", "I_MPI_HYDRA_IFACE", "OMPI_MCA_btl_tcp_if_include",
    "OMPI_MCA_oob_tcp_if_include")}

# What one sets by hand to keep ranks on sockets.
SOCKETS = {"MPIR_CVAR_NOLOCAL": "1", "FI_PROVIDER": "tcp", "UCX_TLS": "tcp,self", "UCX_USE_MT_MUTEX": "y",
           "UCX_MEM_EVENTS": "no", "UCX_MEM_MMAP_HOOK_MODE": "none", "OMPI_MCA_pml": "ob1",
           "OMPI_MCA_btl": "tcp,self", "PMIX_MCA_gds": "hash"}

# `rr record -n` for each rank, with mpirr's shim and nothing else of it. The script's arguments are the command.
BY_HAND = """rank=${PMI_RANK:-$OMPI_COMM_WORLD_RANK}; mkdir -p rec
LD_PRELOAD=$SHIM exec rr -S $RR_FLAGS record -n -o rec/rank-$rank "$@"
"""


@dataclass
class Measures:
    wall: float  # Seconds for the whole job.
    loop: float  # Seconds for the part that the program timed.
    cpu: float  # Seconds, in all processes.
    stored: int  # Bytes on disk that only this recording holds.
    memory: int = 0  # The most bytes in all processes but the launcher's, with shared pages divided among their users.


def stored_bytes(directory: Path, since: float) -> int:
    """Counts each file once, and none that is only a link to an older one."""
    statuses = {status.st_ino: status for path in directory.rglob("*") if (status := path.lstat()).st_mtime >= since}
    return sum(status.st_size for status in statuses.values())


def descendants(pid: int) -> Iterator[tuple[int, str]]:
    """Each with its command's name."""
    with suppress(OSError):  # It has just ended.
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in map(int, (task / "children").read_text().split()):
                yield child, Path(f"/proc/{child}/comm").read_text().strip()
                yield from descendants(child)


def tree_memory(launcher: int) -> int:
    total = 0
    for pid in (pid for pid, command in descendants(launcher) if not command.startswith("hydra")):
        with suppress(OSError):
            found = re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
            total += 1024 * int(found.group(1)) if found else 0
    return total


def measure(command: list[str], directory: Path, env: dict[str, str], watch_memory: bool = False,
            limit: float = DEADLINE) -> Measures:
    def children_cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    cpu, since, start, memory = children_cpu(), time.time() - 1, time.monotonic(), 0
    with open(directory / "output", "w+") as output:
        job = subprocess.Popen(command, cwd=directory, env={**os.environ, **LOOPBACK, **env}, stdin=subprocess.DEVNULL,
                               stdout=output, stderr=subprocess.STDOUT)
        deadline = threading.Timer(limit, job.send_signal, [signal.SIGTERM])
        deadline.start()
        while watch_memory and job.poll() is None:
            memory = max(memory, tree_memory(job.pid))
            time.sleep(0.02)
        job.wait()
        wall = time.monotonic() - start
        deadline.cancel()
    text = (directory / "output").read_text(errors="replace")
    loop = re.search(r"Loop time of ([\d.]+)", text)
    if job.returncode != 0 or not loop:
        raise SystemExit(f"{' '.join(command)} failed with status {job.returncode}:\n{text[-2000:]}")
    return Measures(wall, float(loop.group(1)), children_cpu() - cpu, stored_bytes(directory / "rec", since), memory)


@dataclass
class Runner:
    launcher: list[str]
    directory: Path
    has_counters: bool

    def command(self, way: str, program: list[str], recording: str = "rec", ranks: int = 2) -> list[str]:
        """`way` is native, tcp, hand or an engine. It makes room for the recording."""
        shutil.rmtree(self.directory / recording, ignore_errors=True)
        wrappers: dict[str, list[str]] = {"native": [], "tcp": [], "hand": ["sh", "-c", BY_HAND, "sh"]}
        wrapper = wrappers.get(way, [MPIRR, "record", "-o", recording, "--engine", way, "--"])
        return [*self.launcher, "-n", str(ranks), *wrapper, *program]

    def run(self, way: str, program: list[str], ranks: int = 2, watch_memory: bool = False) -> Measures:
        env = dict(SOCKETS) if way in ("tcp", "hand") else {}
        if way == "hand":
            env |= {"SHIM": str(BUILD / "lib/mpirr/libmpirr_rr_shim.so"),
                    "MPIRR_RR_SHIM": "v" if self.has_counters else "cv",
                    "RR_FLAGS": "" if self.has_counters else "--microarch=Zen"}
        return measure(self.command(way, program, ranks=ranks), self.directory, env, watch_memory)

    def rerun(self, recording: str, limit: float = DEADLINE) -> Measures:
        """Its loop time is the recorded one, like all its clocks."""
        return measure([*self.launcher, "-n", "2", MPIRR, "rerun", recording], self.directory, {}, limit=limit)

    def replay(self) -> Measures:
        """Rank 0 of the last recording."""
        return measure([MPIRR, "replay", "rec", "-r", "0"], self.directory, {})

    def calls(self) -> int:
        """How many rank 0 made in the last recording."""
        log = subprocess.run([MPIRR, "log", "rec", "-r", "0", "--json"], cwd=self.directory, capture_output=True)
        return int(json.loads(log.stdout)[-1]["number"])

    def journal_bytes(self) -> int:
        """Of that rank, without the data that it received, and without the header and slots, which do not grow."""
        return (self.directory / "rec/rank-0/journal").stat().st_size - 65536
