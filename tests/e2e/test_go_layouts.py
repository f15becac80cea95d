"""A Go runtime whose layout is not the expected one gets a refusal or no names, never wrong ones.

Each test damages a copy of a real program in the way that a new release of Go might differ.
"""

import re
import struct

import pytest

import support
from support import SANITIZED, run, tool

MAGIC = b"\xf1\xff\xff\xff\0\0%c\x08" % (1 if support.PROCESSOR == "x86_64" else 4)
RECORD_COUNT_OF_TABLES, RECORD_FLAGS = 28, 41
ASSEMBLY_FLAG = 4


class Program:
    """The bytes of a program, with its symbols to find things by."""

    def __init__(self, path):
        self.bytes = bytearray(path.read_bytes())
        listed = re.findall(r"^(\w+) \w (.*)$", run(tool("nm"), path).stdout, re.MULTILINE)
        self.symbols = {name: int(address, 16) for address, name in listed}
        self.header = self.bytes.index(MAGIC)
        # moduledata starts with pointers to the table and to its names.
        table = self.symbols["runtime.pclntab"]
        (names,) = struct.unpack_from("<Q", self.bytes, self.header + 32)
        self.module = self.bytes.index(struct.pack("<QQ", table, table + names))

    def address_of(self, symbol):
        return struct.pack("<Q", self.symbols[symbol])

    def records(self):
        """Each function's address, and where its record is."""
        count, *_, functions = struct.unpack_from("<8Q", self.bytes, self.header + 8)
        start = self.header + functions
        pairs = struct.iter_unpack("<II", self.bytes[start : start + 8 * count])
        return {self.symbols["runtime.text"] + entry: start + offset for entry, offset in pairs}

    def write_stripped(self, path):
        path.write_bytes(self.bytes)
        run(tool("strip"), path)
        path.chmod(0o755)
        return path


def move_text(program):
    at = program.module + 22 * 8
    struct.pack_into("<Q", program.bytes, at, program.symbols["runtime.text"] + 32)


def lose_inline_trees(program):
    at = program.bytes.index(program.address_of("go:func.*"), program.module)
    struct.pack_into("<Q", program.bytes, at, program.symbols["go:func.*"] + 16)


def lengthen_records(program):
    for record in program.records().values():
        program.bytes[record + RECORD_COUNT_OF_TABLES] += 2


def renumber_flags(program):
    for record in program.records().values():
        program.bytes[record + RECORD_FLAGS] &= ~ASSEMBLY_FLAG


def rename(old, new):
    def damage(program):
        assert old in program.bytes
        program.bytes = program.bytes.replace(old, new)

    return damage


@pytest.fixture
def program(build):
    return Program(build("gowork", compiler="1.27"))


@pytest.mark.parametrize(
    "damage, cause",
    [
        (move_text, "moduledata has an unknown layout"),
        (lose_inline_trees, "records of inlined calls have an unknown layout"),
        (lengthen_records, "records of functions have an unknown layout"),
        (renumber_flags, "records of functions have an unknown layout"),
        (rename(b"\x0a*runtime.g", b"\x0a*runtime.h"), "in the descriptors of types"),
        (rename(b"\x0bstackguard0", b"\x0bstackguard9"), "in the fields of runtime.g"),
        (rename(b"\x04goid", b"\x04gpid"), "in the id in runtime.g"),
    ],
)
def test_calls_are_refused_with_the_cause(program, tmp_path, damage, cause):
    damage(program)
    damaged = program.write_stripped(tmp_path / "damaged")
    refused = run(SANITIZED, "trace", r"^main\.middle$", "--", damaged, status=125)
    assert cause in refused.stderr and refused.stdout == ""


def test_samples_get_no_names_from_a_table_that_fails_the_checks(perf_events, program, path):
    def frames(name):
        stacks = support.record(path, program.write_stripped(path.with_name(name))).stacks
        return {frame for stack in stacks for frame in stack}

    assert {"main.leaf", "main.mix"} <= frames("intact")
    renumber_flags(program)
    unnamed = frames("damaged")
    assert any(frame.startswith("damaged+") for frame in unnamed)
    assert not [frame for frame in unnamed if frame.startswith(("main.", "runtime."))]
