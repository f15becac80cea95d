"""A command's arguments stay in the recording."""

import gzip
import json
import os
import pathlib
import re
import urllib.request

import pytest

from receivers import Receiver, datadog_parts, pyroscope_series
from support import DWELL, LINKED, SANITIZED, Service, pprof, run, tool, wait_until

SECRET = "hunter2"
REPORTS = "proto topproto raw top tree traces tags folded flame dot svg callgrind".split()


@pytest.fixture
def receiver():
    server = Receiver()
    yield server
    server.close()


def unpacked(content):
    return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


def sent(posts):
    """All that the requests hold, with nothing compressed."""
    parts = []
    for post in posts:
        files = datadog_parts(post)[1] if "profiling" in post.path else {}
        parts += [repr((post.query, post.headers.items())).encode()]
        parts += map(unpacked, [post.body, *files.values()])
    return b"\n".join(parts)


def export_to(receiver, path, formats=("pyroscope", "datadog", "otlp")):
    for name in formats:
        run(SANITIZED, "export", f"--format={name}", f"--url={receiver.url}", path)


def assert_files_are_clean(path, *options):
    tool("dot")
    for report in REPORTS:
        content = unpacked(pprof(f"-{report}", *options, "-output=-", path, text=False).stdout)
        assert content and SECRET.encode() not in content, report
    for name in ("chrome", "speedscope"):
        exported = path.with_name(name)
        run(SANITIZED, "export", f"--format={name}", "-o", exported, path)
        assert SECRET not in exported.read_text(), name


@pytest.mark.parametrize(
    "name, words",
    [
        ("long_running", ["{}", f"--password={SECRET}"]),
        ("env", ["env", f"PASSWORD=a/{SECRET}", "{}"]),
        ("sh", ["sh", "-c", f"PASSWORD='{SECRET}' {{}}; true"]),
    ],
)
def test_arguments_reach_no_back_end_route_or_export(build, spawn, receiver, tmp_path, name, words):
    command = [word.format(build("long_running.c", *LINKED)) for word in words]
    options = [f"--{back_end}={receiver.url}" for back_end in ("pyroscope", "datadog", "otlp")]
    folder = tmp_path / "pieces"
    options += ["--listen=0", "--heap=1", "-o", folder]
    recorder = spawn(DWELL, "record", *options, "--", *command)
    url = next(found[0] for line in recorder.stderr if (found := re.search(r"http://\S+", line)))
    service = Service(recorder, folder)
    service.do("keep 3", "serve 5")
    for route in ("debug/pprof/profile?seconds=1", "debug/pprof/heap", "metrics", ""):
        content = unpacked(urllib.request.urlopen(f"{url}/{route}").read())
        assert SECRET.encode() not in content and (name.encode() in content or not route)
    service.end()
    live = len(receiver.posts)
    export_to(receiver, folder)
    for posts in (receiver.posts[:live], receiver.posts[live:]):
        assert {post.path for post in posts} == {"/ingest", "/profiling/v1/input", "/v1/traces"}
        assert SECRET.encode() not in sent(posts) and b"keep_a_block" in sent(posts)
    assert {pyroscope_series(post)[0] for post in receiver.at("/ingest")} == {name}
    assert_files_are_clean(folder, "-alloc_space")
    assert SECRET in pprof("-comments", folder).stdout
    assert SECRET in pprof("-comments", folder, folder).stdout
    assert f"Comment: # program: {name}\n" in pprof("-raw", folder).stdout


@pytest.mark.parametrize(
    "title, name",
    [
        (f"nginx: master process /usr/sbin/nginx -c /etc/{SECRET}", "nginx"),
        (f"postgres: {SECRET} shop [local] idle", "postgres"),
        (f"/usr/bin/redis-server {SECRET}:6379", "redis-server"),
        (f"it's\t{SECRET}", "it's"),
    ],
)
def test_a_title_written_over_the_arguments(spawn, receiver, path, perf_events, title, name):
    program = spawn(title, "-c", "while :; do :; done", executable="/bin/sh")
    wait_until(lambda: SECRET in pathlib.Path(f"/proc/{program.pid}/cmdline").read_text())
    run(DWELL, "record", "-o", path, "--duration=300ms", "-p", program.pid)
    program.kill()
    export_to(receiver, path, ["pyroscope", "datadog"])
    assert SECRET.encode() not in sent(receiver.posts)
    assert datadog_parts(receiver.posts[-1])[0]["tags"]["service"] == name
    assert_files_are_clean(path)


def test_a_title_does_not_become_the_name_of_a_process(build, path):
    program = build("retitled.c", *LINKED)
    run(DWELL, "record", "-o", path, "--", f"./{program.name}", SECRET, cwd=program.parent)
    run(SANITIZED, "export", "--format=chrome", "-o", path.with_name("chrome"), path)
    entries = json.loads(path.with_name("chrome").read_text())["traceEvents"]
    assert [entry["args"] for entry in entries if entry["name"] == "process_name"] == [
        {"name": "retitled"}
    ]


def test_a_path_with_spaces_is_not_taken_for_a_title(path, tmp_path):
    script = tmp_path / "my shop/till server"
    script.parent.mkdir()
    script.write_text("#!/bin/sh\ni=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done\n")
    os.chmod(script, 0o700)
    run(DWELL, "record", "-o", path, "--", script, SECRET)
    assert "Comment: # program: till server\n" in pprof("-raw", path).stdout
