"""Each limit of docs/limits.md: input past it is refused, with little memory and CPU time."""

import contextlib
import gzip
import http.server
import os
import resource
import threading
import zlib

import pytest

import recording_format as spec
from profile_maker import make_profile, message
from support import DWELL, run

SCOPE_BEGIN, CALL = 1, 21


def refusal(*arguments, mebibytes=256, **options):
    def confine():
        resource.setrlimit(resource.RLIMIT_AS, (mebibytes << 20, mebibytes << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    result = run(DWELL, *arguments, status=1, preexec_fn=confine, **options)
    assert result.stdout == ""
    return result.stderr


def bomb():
    packer = zlib.compressobj(wbits=31)
    start, block = (packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "ab")
    return start + block * 4000


def deep_recording():
    count = 60000
    records = spec.chunk_of_work("f", 1, 0)[:7] + [
        (spec.STACKS, spec.varints(count, 0, 1, *[1, 1] * (count - 1))),
        (spec.THREAD, spec.varints(1, 1, 0, 0, 0)),
        (
            spec.CPU_SAMPLES,
            spec.varints(1, 0, count, 5, 1000, 0)
            + spec.sized(b"".join(spec.varints(0, 1, stack + 1, 1, 0) for stack in range(count))),
        ),
    ]
    return spec.pack_chunk(records)


def recording_with(*records):
    return spec.pack_chunk(spec.chunk_of_work("f", 1, 0)[:7] + list(records))


def perf_events(count):
    return "".join(f"app 1 1.5: 1 event{i}:\n\t10 f (/app)\n\n" for i in range(count))


INLINED = "+".join(["a"] * 4096)
PROFILES = {
    "gzip bomb": (bomb, "unpack"),
    "gzip ratio": (lambda: gzip.compress(bytes(100 << 20), 9), "more than the limit of 64 MiB"),
    "false length": (lambda: make_profile() + b"\x12" + spec.varints(2**50), "cut short"),
    "strings": (
        lambda: make_profile() + b"\x32\x00" * 2**25,
        "entries of one kind than the limit",
    ),
    "comments": (lambda: make_profile(comments=["a"] * 65537), "comments than the limit"),
    "types": (lambda: message((1, b"")) * 257 + message((6, b"")), "sample types than the limit"),
    "perf types": (lambda: perf_events(257), "kinds of event than the limit"),
    "depth": (lambda: make_profile(("a;" * (2**20 + 1), 1)), "deeper than the limit"),
    "folded depth": (lambda: "a;" * 2**21 + "a 1\n", "deeper than the limit"),
    "inlining": (lambda: make_profile((INLINED + "+a", 1)), "inlined calls than the limit"),
    "labels": (
        lambda: make_profile(("a", 1, {f"k{i}": 1 for i in range(4097)})),
        "labels than the limit",
    ),
    "frames": (deep_recording, "frames than the limit"),
    "inlined frames": (
        lambda: make_profile(*[(f"{INLINED};" * 2**10, 1)] * 257),
        "with the inlined ones, than the limit",
    ),
    "total": (lambda: f"a {2**62}\nb {2**62}\n", "overflow"),
    "chunk": (lambda: spec.pack_chunk([], payload_size=2**28 + 1), "limit of 256 MiB"),
    "recorded depth": (
        lambda: recording_with((spec.STACKS, spec.varints(65537, 0, 1, *[1, 1] * 65536))),
        "malformed",
    ),
    "recorded inlining": (
        lambda: recording_with((spec.LOCATION, spec.varints(0, 0, 1025, *[1, 1] * 1025))),
        "malformed",
    ),
}


@pytest.mark.parametrize("name", PROFILES)
def test_a_profile_past_a_limit(saved, name):
    make, cause = PROFILES[name]
    source = saved(make())
    said = refusal("top", source, mebibytes=768 if name == "strings" else 256)
    assert cause in said and source.name in said


@pytest.mark.parametrize("kind, what", [(SCOPE_BEGIN, "scopes"), (CALL, "calls")])
def test_too_much_open_on_a_thread(saved, kind, what):
    count = 2**22 + 1
    columns = spec.sized(b"\x01" * count) + spec.sized(bytes(count)) + spec.sized(b"")
    records = spec.chunk_of_events([(1, 0, [{"kind": kind, "time": 0}])])[:-1]
    records.append((spec.TRACE, spec.varints(1, 0, count, 1, 0, 0, 0, 0) + columns))
    said = refusal("check", saved(spec.pack_chunk(records)), mebibytes=1536)
    assert f"more {what} open than the limit" in said


def test_too_many_pieces(saved, tmp_path):
    piece = saved(spec.pack_chunk([]))
    for number in range(50001):
        os.link(piece, tmp_path / f"{number}.dwell")
    assert "more pieces than the limit" in refusal("check", tmp_path)


@pytest.mark.parametrize("command", ["top", "check"])
def test_an_endless_pipe(command):
    with open("/dev/zero") as zeroes:
        assert "limit of 1024 MiB" in refusal(command, "-", stdin=zeroes, mebibytes=2304)


class Endless(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        with contextlib.suppress(ConnectionError):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            while True:
                self.wfile.write(bytes(1 << 20))


def test_an_endless_download():
    with http.server.HTTPServer(("127.0.0.1", 0), Endless) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        assert "limit of 1024 MiB" in refusal("top", url, mebibytes=2304)
