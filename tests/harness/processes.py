"""Running commands under a deadline, and leaving none of their processes behind."""

import os
import re
import selectors
import shlex
import signal
import subprocess
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from .paths import MPIRR

# Far above what any test needs, since it only has to turn a hang into a failure.
DEADLINE = int(os.environ.get("MPIRR_TEST_DEADLINE", 180))

# How `replay` and `debug`, and `verify`, say that the journal stood in for a trace that rr could not use.
FALLBACK = re.compile("since rr cannot replay|rr cannot replay it")
ADDRESS_NOTE = re.compile("addresses will not be those|will not have its recorded addresses")


@dataclass
class Result:
    command: str
    status: int  # As a shell reports it.
    stdout: str
    stderr: str

    def __repr__(self):
        return (f"$ {self.command}\nstatus {self.status}\n"
                f"-- stdout\n{self.stdout[-3000:]}\n-- stderr\n{self.stderr[-3000:]}")

    def expect(self, status=0):
        assert self.status == status, repr(self)
        return self

    def messages(self):
        """What mpirr itself said, but for which addresses it cannot keep."""
        said = [line.partition("mpirr: ")[2] for line in self.stderr.splitlines() if "mpirr: " in line]
        return [line for line in said if not ADDRESS_NOTE.search(line)]

    def expect_refusal(self, *texts):
        """One clear line, and status 125."""
        self.expect(125)
        assert len([line for line in self.stderr.splitlines() if not ADDRESS_NOTE.search(line)]) == 1, repr(self)
        assert self.stderr.startswith("mpirr: "), repr(self)
        assert all(text in self.stderr for text in texts), repr(self)


def wait_until(condition, what, deadline=DEADLINE):
    """For an event that has no descriptor to wait on. Returns the condition's value."""
    end = time.monotonic() + deadline
    while not (value := condition()):
        if time.monotonic() > end:
            pytest.fail(f"waited {deadline} s in vain for {what}")
        time.sleep(0.02)
    return value


def wait_for_computing(pid):
    """Until the process has run on for a while, and so is clear of its last system call and of rr's work on that."""
    def ticks():
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11])

    start = ticks()
    wait_until(lambda: ticks() > start + 5, f"process {pid} to compute")


def _text(data):
    return bytes(data).decode(errors="surrogateescape")


class Running:
    """A command in its own session. Its processes carry a token in their environment, by which they are found."""

    def __init__(self, command, *, env=None, cwd=None, deadline=DEADLINE, user=None, may_fall_back=False):
        """`env` adds to the environment; None as a value removes a variable.

        Without `may_fall_back`, a replay that falls back from rr fails the test, which it would else pass untried.
        """
        self._may_fall_back = may_fall_back
        command = [os.fspath(word) if isinstance(word, (Path, bytes)) else str(word) for word in command]
        self.command = shlex.join(os.fsdecode(word) for word in command)
        self._token = uuid.uuid4().hex
        self._end = time.monotonic() + deadline
        merged = {**os.environ, **(env or {}), "MPIRR_TEST_RUN": self._token}
        identity = {} if user is None else {"user": user, "group": user, "extra_groups": []}
        self.process = subprocess.Popen(
            command, env={name: str(value) for name, value in merged.items() if value is not None}, cwd=cwd,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True, **identity)
        self._output = {self.process.stdout: bytearray(), self.process.stderr: bytearray()}
        self._selector = selectors.DefaultSelector()
        for stream in self._output:
            self._selector.register(stream, selectors.EVENT_READ)

    def __enter__(self):
        return self

    def __exit__(self, failure, *details):
        self.kill_all()
        if not failure and not self._may_fall_back and FALLBACK.search(self.stdout + self.stderr):
            self._fail("the journal stood in for rr; if that is meant, pass may_fall_back=True")

    @property
    def stdout(self):
        return _text(self._output[self.process.stdout])

    @property
    def stderr(self):
        return _text(self._output[self.process.stderr])

    def send(self, text):
        self.process.stdin.write(text.encode(errors="surrogateescape"))
        self.process.stdin.flush()

    def wait_for(self, text, count=1):
        """Reads until the two outputs together hold `text` so many times."""
        while self.stdout.count(text) + self.stderr.count(text) < count:
            if not self._read_some():
                self._fail(f"the output ended without {text!r}")

    def finish(self):
        """Closes the input, and waits for the end of the command and its output."""
        self.process.stdin.close()
        while self._read_some():
            pass
        try:
            self.process.wait(max(self._end - time.monotonic(), 0.1))
        except subprocess.TimeoutExpired:
            self._fail("the deadline passed")
        return self._result()

    def survivors(self):
        token = f"MPIRR_TEST_RUN={self._token}".encode()
        pids = []
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if token in (entry / "environ").read_bytes():
                    pids.append(int(entry.name))
            except OSError:
                continue
        return pids

    def expect_no_survivors(self):
        wait_until(lambda: not self.survivors(), f"the end of all processes of: {self.command}", deadline=60)

    def kill_all(self):
        self.process.kill()
        while pids := self.survivors():
            for pid in pids:
                try:
                    os.kill(pid, signal.SIGKILL)
                except ProcessLookupError:
                    continue
        self.process.wait()
        self._selector.close()
        for stream in (self.process.stdin, *self._output):
            stream.close()

    def _read_some(self):
        if not self._selector.get_map():
            return False
        ready = self._selector.select(max(self._end - time.monotonic(), 0))
        if time.monotonic() > self._end:
            self._fail("the deadline passed")
        for key, _ in ready:
            data = os.read(key.fd, 1 << 16)
            self._output[key.fileobj] += data
            if not data:
                self._selector.unregister(key.fileobj)
        return True

    def _result(self):
        code = self.process.poll()
        return Result(self.command, 128 - code if code and code < 0 else code, self.stdout, self.stderr)

    def _fail(self, why):
        pytest.fail(f"{why}\n{self._result()!r}", pytrace=False)


def run(command, *, stdin="", **options):
    """Runs a command to its end, and fails if it leaves a process behind. The options are those of Running."""
    with Running(command, **options) as running:
        if stdin:
            running.send(stdin)
        result = running.finish()
        running.expect_no_survivors()
        return result


def mpirr(*arguments, **options):
    return run([MPIRR, *arguments], **options)
