"""What the tests of Go's runtime share: running tests/programs/gowaiting under dwell."""

import pytest

from support import DWELL
from waiting import await_ready

STRIPPED = "-ldflags=-s -w"
oldest_and_newest = pytest.mark.parametrize("version", ["1.19", "1.27"])


class Obedient:
    """A run of gowaiting, which is stripped and imports no profiling package."""

    def __init__(self, process):
        self.process = process
        self.peer, self.mutex, self.rwmutex = await_ready(process).split()[:3]

    @classmethod
    def recorded(cls, spawn, program, path, *options, through=()):
        return cls(spawn(DWELL, "record", "-o", path, *options, "--", *through, program))

    def do(self, line):
        """Returns the numbers that the command printed."""
        print(line, file=self.process.stdin, flush=True)
        said = ""
        while (line := self.process.stdout.readline()) != "done\n":
            assert line, "it has ended"
            said += line
        return [int(word) for word in said.split()]

    def end(self):
        errors = self.process.communicate(timeout=60)[1]
        assert self.process.returncode == 0, errors
        return errors
