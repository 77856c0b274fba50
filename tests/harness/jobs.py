"""Recording a job as a user would, and checking its replays against output that mpirr had no hand in keeping."""

import json
import os
import zlib
from dataclasses import dataclass
from pathlib import Path

from .mpis import Mpi
from .paths import MPIRR
from .processes import DEADLINE, Result, Running, mpirr
from .requirements import need_rr


def _keep_output(stem):
    return ["sh", "-c", 'exec "$@" > "$0.${PMI_RANK:-${PMIX_RANK:-${PMI_ID:-0}}}"', stem]


@dataclass
class Job:
    mpi: Mpi
    cwd: Path
    result: Result | None = None  # Of the launcher.

    @property
    def recording(self):
        return self.cwd / "rec"

    def output(self, rank, *, may_be_empty=False):
        """What the rank printed while it was recorded. Anything at all would replay an empty output."""
        text = (self.cwd / f"out.{rank}").read_text(errors="surrogateescape")
        assert text or may_be_empty, f"rank {rank} printed nothing, so there is nothing to compare\n{self.result!r}"
        return text

    def mpirr(self, subcommand, *arguments, **options):
        """Runs with nothing of the MPI's in the environment, as on the day after."""
        return mpirr(subcommand, self.recording, *arguments, **{"cwd": self.cwd, **options})

    def json(self, subcommand, *arguments):
        return json.loads(self.mpirr(subcommand, "--json", *arguments).expect(0).stdout)

    def replay(self, rank, *arguments, **options):
        return self.mpirr("replay", "-r", rank, *arguments, **options)

    def verify(self, *arguments, **options):
        """Returns the line of each rank."""
        result = self.mpirr("verify", *arguments, **options).expect(0)
        assert result.stdout, repr(result)
        return sorted(result.stdout.splitlines())

    def expect_replay(self, rank, *arguments, status=0, **options):
        replay = self.replay(rank, *arguments, **options).expect(status)
        assert replay.stdout == self.output(rank), repr(replay)
        return replay

    @property
    def size(self):
        return len(list(self.recording.glob("rank-*")))

    def start_rerun(self, *arguments, recording="rec", mpi=None, ranks=None, launcher_options=(), env=None,
                    deadline=DEADLINE):
        """Rank N prints to cwd/again.N."""
        mpi = mpi or self.mpi
        words = [*mpi.launcher(ranks or self.size, *launcher_options), *_keep_output("again"), MPIRR, "rerun",
                 recording, *arguments]
        return Running(words, env={**mpi.env, **(env or {})}, cwd=self.cwd, deadline=deadline)

    def rerun(self, *arguments, **options):
        """Returns the launcher's result."""
        with self.start_rerun(*arguments, **options) as running:
            result = running.finish()
            running.expect_no_survivors()
        return result

    def rerun_output(self, rank):
        return (self.cwd / f"again.{rank}").read_text(errors="surrogateescape")

    def expect_rerun(self, *arguments, status=0, **options):
        """Every rank must print what it did when recorded. With `status=None` the launcher may exit as it likes."""
        result = self.rerun(*arguments, **options)
        if status is not None:
            result.expect(status)
        recorded = [self.output(rank, may_be_empty=True) for rank in range(self.size)]
        assert any(recorded), f"no rank printed anything, so there is nothing to compare\n{self.result!r}"
        assert [self.rerun_output(rank) for rank in range(self.size)] == recorded, repr(result)
        return result


def start_recording(mpi, ranks, command, cwd, *, engine="rr", options=(), launcher_options=(), env=None,
                    keep_output=False, deadline=DEADLINE):
    """Starts a job that records into cwd/rec. With `keep_output`, rank N prints to cwd/out.N instead."""
    if engine == "rr":
        need_rr()
    recorder = [MPIRR, "record", "-o", "rec", *(["--engine", engine] if engine else []), *options, "--"]
    words = [*mpi.launcher(ranks, *launcher_options), *(_keep_output("out") if keep_output else []), *recorder,
             *command]
    return Running(words, env={**mpi.env, **(env or {})}, cwd=cwd, deadline=deadline)


def record(mpi, ranks, command, cwd, *, status=0, stdin="", keep_output=True, is_sound=True, **options):
    """Records a job to its end. With `status=None` the launcher may exit as it likes.
    Every job that ends well is a test of `check`, which must find no error unless the program is not sound.
    With MPIRR_TEST_CHAOS=SEED, it is a test of chaos too."""
    if status == 0 and is_sound and "MPIRR_TEST_CHAOS" in os.environ and "--chaos" not in str(options.get("options")):
        seed = int(os.environ["MPIRR_TEST_CHAOS"]) + zlib.crc32(os.environ["PYTEST_CURRENT_TEST"].encode()) % 100000
        options["options"] = [f"--chaos={seed}", *options.get("options", ())]
    with start_recording(mpi, ranks, command, cwd, keep_output=keep_output, **options) as running:
        if stdin:
            running.send(stdin)
        result = running.finish()
        running.expect_no_survivors()
    job = Job(mpi, Path(cwd), result if status is None else result.expect(status))
    if status == 0 and is_sound and job.size:
        job.mpirr("check").expect(0)
    return job
