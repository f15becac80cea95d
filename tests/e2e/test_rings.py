"""The ordering in the rings' real writers and readers, by ThreadSanitizer.

It judges by C11's rules, and so finds on any processor what only a weakly ordered one would show.
"""

import os
import pathlib

import pytest

from support import ROOT, run, tool

WRITERS = [
    f"src/runtime/core/{name}.c" for name in "event_ring event_writer ring_writer extents".split()
]
READERS = [
    *(f"src/capture/session/{name}.c" for name in ("ring_reader", "shared_pool", "thread_ids")),
    "src/capture/events/event_ring_reader.c",
    "src/capture/processes/proc_files.c",
    *(
        f"src/base/{name}.c"
        for name in "memory error debug_log map vector buffer file scan files_read".split()
    ),
]
SOURCES = [*WRITERS, "tests/rings/writer.c", *READERS, "tests/rings/reader.c"]


@pytest.fixture(scope="module")
def check_rings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rings")
    gcc = tool("gcc"), "-fsanitize=thread", "-O1", "-g1", "-D_GNU_SOURCE", "-ffunction-sections"
    gcc += ("-fno-builtin",)  # a memcpy that gcc inlines is not checked

    def compiled(source, *flags):
        output = folder / f"{pathlib.Path(source).stem}{len(flags)}.o"
        if "runtime" in source or "writer" in source:
            flags += ("-DIS_WRITER",)
        if "shared_pool" in source:
            flags += "-Dmmap=map_in_place", "-Dmunmap=leave_mapped"
        flags += "-Isrc", "-Iinclude", "-include", "tests/rings/weak_machine.h"
        if not output.exists():
            run(*gcc, *flags, "-c", "-o", output, source, cwd=ROOT)
        return output

    def check(kind, weakened=None, status=0):
        objects = [compiled(name, *["-DWEAKENED"] * (name == weakened)) for name in SOURCES]
        run(*gcc, "-Wl,--gc-sections", "-o", folder / "rings", *objects)
        # Older sanitizers have no room for the addresses that newer kernels choose at random.
        environment = {**os.environ, "TSAN_OPTIONS": "halt_on_error=1"}
        return run("setarch", "-R", folder / "rings", kind, status=status, env=environment)

    return check


def test_there_is_no_race_and_each_ordering_is_needed(check_rings):
    assert check_rings("events").stdout == "400000\n"
    assert check_rings("records").stdout == "3000\n"
    for kind, weakened in [
        ("events", "src/runtime/core/event_ring.c"),
        ("events", "src/runtime/core/event_writer.c"),
        ("events", "tests/rings/reader.c"),
        ("records", "src/runtime/core/ring_writer.c"),
        ("records", "src/capture/session/ring_reader.c"),
    ]:
        assert "data race" in check_rings(kind, weakened, None).stderr, weakened
