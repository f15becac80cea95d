"""Runs the commands of docs/guide.md, and checks the other pages' options and links."""

import contextlib
import functools
import os
import re
import socket

import pytest

from support import DWELL, GO, PREFIX, ROOT, TIMEOUT, go_environment, run, tool

PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
PREAMBLE, *SECTIONS = (ROOT / "docs/guide.md").read_text().split("\n## ")
TASKS = {section.split("\n")[0]: section for section in SECTIONS}
# What each task's commands must print.
EXPECTED = {
    "Find the hot function": [r"%  sqlite3VdbeExec\n", r"\| +sqlite3_step", "<title>dwell"],
    "Find what it waits for": [
        r"lock orders_lock, in reserve_stock.*\n.*held by janitor",
        "4 threads: lock",
    ],
    "Find the leak": [r"alloc_space(?s:.*)handle_message(?s:.*)inuse_space(?s:.*)handle_retry"],
    "Find why some requests are slow": [r"delCommand: the slowest 1% of 200(.+\n)+?.*running in"],
    "Explain a slow request": ["FROM sales", r"\d  GET /bestsellers\n", "<title>dwell"],
    "Follow calls": [r"sqlite3_step\(\) \{", r"\d\w*  sqlite3Parser\n"],
    "Run in production": [r"\n\w+_total\{", "sqlite3VdbeExec", "cpu_user_time", "GET /bestsellers"],
    "Optimise Go with a recording": [
        r"build\t-pgo=.*default.pgo",
        r"hot-callsite-thres-from-CDF=(0\.\d|[1-9])",
    ],
    "Move from pprof": ["sqlite3_step", "<title>dwell"],
    "Did it get slower?": [r"more  sqlite3_str_vappendf", "left out: source, notes"],
}
# It reads the page, and then stops the server as Ctrl-C would.
BROWSER = '#!/bin/sh\ncurl -s "$1" && kill $PPID\n'


def commands_in(text):
    return "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))


def with_free_ports(script):
    with contextlib.ExitStack() as held:
        for port in ("8080", "9464"):
            listener = held.enter_context(socket.create_server(("127.0.0.1", 0)))
            script = re.sub(rf"\b{port}\b", str(listener.getsockname()[1]), script)
    return script


@pytest.mark.parametrize("task", TASKS)
def test_the_guide(task, spawn, saved, tmp_path):
    for name in ("sqlite3", "wrk", "curl", "dot"):
        tool(name)
    for folder in ("examples", "bench"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    browser = saved(BROWSER)
    browser.chmod(0o700)
    environment = {
        **go_environment(),
        "PATH": f"{PREFIX}/bin:{os.path.dirname(tool(GO['1.26']))}:{os.environ['PATH']}",
        "CMAKE_PREFIX_PATH": str(PREFIX),
        "BROWSER": str(browser),
    }
    script = commands_in(PREAMBLE * ("bookshop" in TASKS[task]) + TASKS[task])
    shell = spawn(
        "bash", "-ec", "exec 2>&1\n" + with_free_ports(script), cwd=tmp_path, env=environment
    )
    printed = shell.communicate(timeout=TIMEOUT)[0]
    assert shell.returncode == 0, printed
    for pattern in EXPECTED[task]:
        assert re.search(pattern, printed), printed


@functools.cache
def options_of(command):
    return set(re.findall(r"(?<!\w)--?([A-Za-z][\w-]*)", run(DWELL, command, "--help").stdout))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_options_and_links_exist(page):
    text = page.read_text()
    for command, rest in re.findall(r"^dwell (\w+)(.*)", commands_in(text), re.MULTILINE):
        used = set(re.findall(r" --?([A-Za-z][\w-]*)", re.split(" -- | # ", rest)[0]))
        assert used - {"alloc_space"} <= options_of(command), rest
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
