"""A reader's file is overwritten or cut while it is open."""

import os
import random
import re
import urllib.error
import urllib.request

import pytest

import recording_format as spec
from support import SANITIZED

CHANGED = "was overwritten or cut while dwell had it open"
UNKNOWN_RECORD = 900
NOTE = 5
# More than the page's server copies into memory.
LARGE = 17 << 20


def recording(name, recording_id, padding=0):
    filler = [(UNKNOWN_RECORD, random.Random(recording_id).randbytes(padding // 2))]
    return b"".join(
        spec.pack_chunk(spec.chunk_of_work(name, 10, i) + filler, i, recording_id=recording_id)
        for i in range(2)
    )


def write_in_place(path, content, at=0):
    with open(path, "r+b") as file:
        file.seek(at)
        file.write(content)


CHANGES = {
    "cut to nothing": lambda path, other: os.truncate(path, 0),
    "cut by a byte": lambda path, other: os.truncate(path, path.stat().st_size - 1),
    "copied over": lambda path, other: path.write_bytes(other),
    "written in place": write_in_place,
    "written in the middle": lambda path, other: write_in_place(path, other[:200], 100),
}


@pytest.fixture
def serve(spawn):
    """Gives a function that asks the page's server, and gives its answer as text."""

    def start(source):
        server = spawn(SANITIZED, "web", "-no_browser", source)
        url = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+/", line)))

        def ask(question):
            try:
                return urllib.request.urlopen(f"{url}internal/{question}").read().decode()
            except urllib.error.HTTPError as refusal:
                return refusal.read().decode()

        return ask

    return start


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("padding", [1000, LARGE], ids=["small", "large"])
@pytest.mark.parametrize("in_folder", [False, True], ids=["file", "folder"])
def test_the_page_has_the_old_figures_or_a_notice(serve, path, change, padding, in_folder):
    path.write_bytes(recording("own_work", 1, padding))
    ask = serve(path.parent if in_folder else path)
    CHANGES[change](path, recording("other_work", 2, padding))
    for question in "top?runtime=1", "timeline":
        answer = ask(question)
        assert "other_work" not in answer
        assert (f"{path} {CHANGED}" if padding == LARGE else "own_work") in answer
    assert "own_work" in ask("top")


def test_a_file_that_grows_is_touched_or_is_replaced_still_reads(serve, path):
    path.write_bytes(recording("own_work", 1, LARGE))
    ask = serve(path)
    with open(path, "ab") as file:
        file.write(recording("other_work", 2))
    assert "own_work" in ask("top?runtime=1")
    os.utime(path, (1, 1))
    assert "own_work" in ask("top?from=1")
    path.unlink()
    path.write_bytes(recording("other_work", 2))
    answer = ask("top?from=2")
    assert "own_work" in answer and "other_work" not in answer


def test_a_large_text_profile_that_is_overwritten(serve, path):
    path.write_text("main;own_work 1\n" * (LARGE // 16))
    ask = serve(path)
    path.write_text("main;odd_work 1\n" * (LARGE // 16))
    assert CHANGED in ask("top?runtime=1")


def test_the_shell_keeps_its_figures(spawn, path):
    path.write_bytes(recording("own_work", 1))
    shell = spawn(SANITIZED, "pprof", path)
    next(line for line in shell.stdout if "interactive" in line)
    os.truncate(path, 0)
    assert "own_work" in shell.communicate("top\n", timeout=60)[0] and shell.returncode == 0


def many_events(stream):
    """More than a reader's window holds, so that it is still reading as it prints."""
    note = {"kind": NOTE, "time": 0, "text": 2}
    long_text = (spec.STRING, b"x" * (1 << 20))
    chunks = [spec.chunk_of_events([(stream, i, [note])]) for i in range(30)]
    return b"".join(
        spec.pack_chunk([name, long_text, *rest], i, recording_id=stream)
        for i, (name, *rest) in enumerate(chunks)
    )


@pytest.mark.parametrize("change", ["cut to nothing", "copied over"])
@pytest.mark.parametrize("command", [["events", "--json"], ["export", "--format=chrome"]])
def test_a_long_listing_stops_with_the_cause(spawn, path, change, command):
    path.write_bytes(many_events(11111))
    reader = spawn(SANITIZED, *command, path)
    start = reader.stdout.read(1)
    CHANGES[change](path, many_events(22222))
    output = start + reader.stdout.read()
    assert reader.wait(60) == 1 and f"{path} {CHANGED}" in reader.stderr.read()
    assert "11111" in output and "22222" not in output
