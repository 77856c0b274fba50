"""Driving gdb as a person at its prompt does, and as an editor does."""

import re

from .paths import MPIRR, PROGRAMS
from .processes import Running

_ONE_STREAM = ["sh", "-c", 'exec "$@" 2>&1', "sh"]
# Whether the C library has line numbers differs from machine to machine.
_SETTINGS = ["debuginfod enabled off", "debug-file-directory /nonexistent", "confirm off", "width 0"]
_PLAIN = ["-nx", *(f"-iex=set {setting}" for setting in _SETTINGS)]


def line_of(source, text):
    """The number of the one line of a program that holds `text`."""
    [number] = [number for number, line in enumerate((PROGRAMS / source).read_text().splitlines(), 1) if text in line]
    return number


class Gdb(Running):
    def __init__(self, command, **options):
        super().__init__([*_ONE_STREAM, *command, *_PLAIN], **options)
        self._commands = 0
        self._read = 0
        self.greeting = self("")

    def __call__(self, *commands):
        """What gdb prints for the commands, without its prompts."""
        self.begin(*commands)
        return self.reply()

    def begin(self, *commands):
        self._commands += 1
        self.send("".join(f"{command}\n" for command in (*commands, f"echo <done {self._commands}>") if command))

    def reply(self):
        marker = f"<done {self._commands}>"
        self.wait_for(marker)
        text, self._read = self.stdout[self._read:self.stdout.index(marker)], self.stdout.index(marker) + len(marker)
        return re.sub(r"\(gdb[^)]*\) ", "", text)

    def number(self, expression):
        text = self(f"output/d {expression}")
        assert re.fullmatch(r"-?\d+", text), text
        return int(text)

    def line(self):
        return int(self("python print(gdb.selected_frame().find_sal().line)"))

    def quit(self):
        self.finish().expect(0)
        self.expect_no_survivors()


def debug(job, rank, *arguments, gdb=()):
    return Gdb([MPIRR, "debug", job.recording, "-r", rank, *arguments, "--", *gdb], cwd=job.cwd)


class Editor(Running):
    """gdb/MI."""

    def __init__(self, command, **options):
        super().__init__([*command, *_PLAIN, "--interpreter=mi"], **options)
        self._commands = 0

    def __call__(self, command):
        """The result record, from its class on."""
        self._commands += 1
        self.send(f"{self._commands}{command}\n")
        return self._line_with(f"\n{self._commands}^", 1).partition("^")[2]

    def resume(self, command):
        """The record of the stop that follows."""
        stops = self.stdout.count("\n*stopped")
        assert self(command) == "running"
        return self._line_with("\n*stopped", stops + 1)

    def _line_with(self, start, count):
        self.wait_for(start, count)
        at = len(start.join(self.stdout.split(start)[:count])) + 1
        self.wait_for("\n", self.stdout.count("\n", 0, at) + self.stderr.count("\n") + 1)
        return self.stdout[at:].partition("\n")[0]
