"""How soon the page is drawn, beside `pprof -http`, and how soon a zoom is answered."""

import contextlib
import pathlib
import random
import re
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator

from bench import events
from bench.browser import Browser
from bench.long_recording import stretch
from bench.measure import (
    DWELL,
    PROFILES,
    Command,
    build_pprof,
    cost_of,
    output_of,
    print_table,
    size,
)
from bench.record import SQLITE

ROUNDS = 3
ZOOMS = 40
RANGE_SECONDS = 1, 60, 600, 3000
STACKS = 2_600_000
EVENTS = 10_000_000
DRAWN = "main[aria-busy=false] canvas"
# At each frame: Playwright's own waiting looks only every half second.
UNTIL_DRAWN = """new Promise(function look(done) {
    requestAnimationFrame(() => document.querySelector('%s') ? done() : look(done));
})"""
# Timed in the page, from the change of the URL until the frame after the answer is painted.
TIMED_ZOOM = """new Promise((done) => {
    const begun = performance.now();
    const main = document.querySelector('main');
    history.pushState(null, '', '?view=timeline&start=%d&end=%d');
    dispatchEvent(new PopStateEvent('popstate'));
    new MutationObserver(() => main.ariaBusy === 'false' && requestAnimationFrame(
        () => setTimeout(() => done(performance.now() - begun)))).observe(main, {attributes: true});
})"""


def await_listener(url: str) -> None:
    """pprof prints its URL before it listens."""
    while True:
        with socket.socket() as probe:
            if not probe.connect_ex(("127.0.0.1", int(url.rsplit(":", 1)[1]))):
                return
        time.sleep(0.01)


@contextlib.contextmanager
def opened(browser: Browser, command: Command, target: str, drawn: str) -> Iterator[float]:
    """Gives the seconds from the command's start until the page has what `drawn` selects."""
    browser.call("fresh", {})
    start = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://[\d.]+:\d+", line) for line in server.stderr or [])
            url = next(filter(None, found))[0]
            await_listener(url)
            browser.call("goto", url + target, {"timeout": 0})
            browser.call("evaluate", UNTIL_DRAWN % drawn)
            yield time.perf_counter() - start
        finally:
            server.terminate()


def seconds_to_draw(browser: Browser, command: Command, target: str, drawn: str) -> float:
    times = []
    for _ in range(ROUNDS):
        with opened(browser, command, target, drawn) as seconds:
            times.append(seconds)
    return statistics.median(times)


def flame_rows(browser: Browser, scratch: pathlib.Path) -> list[list[str]]:
    large = PROFILES / "large/go-compiler-heap.pb.gz"
    if not large.exists():
        print("../shared is missing, so the large profile is left out")
        return []
    with socket.create_server(("127.0.0.1", 0)) as listener:  # pprof cannot choose a port
        address = f"-http=127.0.0.1:{listener.getsockname()[1]}"
    options: Command = ["-no_browser", address, "-sample_index=alloc_space", large]
    own = seconds_to_draw(browser, [DWELL, "pprof", *options], "/", DRAWN)
    peer = seconds_to_draw(browser, [build_pprof(scratch), *options], "/ui/flamegraph", ".boxbg")
    return [
        ["flame graph of the large profile", f"{own:.2f} s", "1.5 s"],
        ["the same in `pprof -http`", f"{peer:.1f} s, {peer / own:.0f} times as long", ""],
    ]


def timeline_rows(browser: Browser, scratch: pathlib.Path) -> list[list[str]]:
    file = scratch / "spans.dwell"
    events.record(events.build_spans(scratch), file, [events.WAIT], EVENTS // 4, 2)
    command: Command = [DWELL, "web", "-no_browser", file]
    seconds = seconds_to_draw(browser, command, "/?view=timeline", DRAWN)
    choices = random.Random(1)
    zooms = []
    with opened(browser, command, "/?view=timeline", DRAWN):
        whole = browser.call("evaluate", "fetch('internal/timeline').then((got) => got.json())")
        slices = [each for track in whole["tracks"] for row in track["rows"] for each in row]
        for _ in range(ZOOMS):
            middle = choices.choice(slices)[0]
            half = int(whole["last_ns"] / 2 / 10 ** choices.uniform(0, 6))
            zooms.append(browser.call("evaluate", TIMED_ZOOM % (middle - half, middle + half)))
    return [
        ["timeline of 10 million events", f"{seconds:.2f} s", "3 s"],
        [
            f"a zoom in it: median, and slowest of {ZOOMS}",
            f"{statistics.median(zooms):.0f} ms, {max(zooms):.0f} ms",
            "100 ms",
        ],
    ]


@contextlib.contextmanager
def served(file: pathlib.Path) -> Iterator[tuple[int, str]]:
    """Gives the server's pid, and the URL of its answers."""
    command: Command = [DWELL, "web", "-no_browser", file]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://[\d.]+:\d+", line) for line in server.stderr or [])
            yield server.pid, next(filter(None, found))[0] + "/internal"
        finally:
            server.terminate()


def seconds_to_answer(url: str) -> float:
    return float(output_of(["curl", "-sfo", "/dev/null", "--noproxy", "*", "-w%{time_total}", url]))


def peak_of_flame(file: pathlib.Path) -> int:
    """The server's peak memory, once it has drawn the flame graph both ways."""
    with served(file) as (pid, answers):
        for invert in "01":
            seconds_to_answer(f"{answers}/flame?invert={invert}")
        status = pathlib.Path(f"/proc/{pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024


def measure_ranges(scratch: pathlib.Path) -> None:
    short, long = scratch / "short.dwell", scratch / "hour.dwell"
    output_of(
        [
            DWELL,
            "record",
            "--metrics=off",
            "-o",
            short,
            "--",
            "sh",
            "-c",
            'for n in 1 2 3; do "$@"; done',
            "-",
            *SQLITE,
        ]
    )
    stretch(short, long)
    choices = random.Random(1)
    figures = []
    with served(long) as (_, answers):
        for seconds in RANGE_SECONDS:
            starts = [choices.randrange(3600 - seconds) * 10**9 for _ in range(ROUNDS)]
            times = [
                seconds_to_answer(f"{answers}/flame?from={ns}&to={ns + seconds * 10**9}")
                for ns in starts
            ]
            figures.append(f"{statistics.median(times) * 1000:.0f} ms")
    print_table(
        f"The flame graph of a range of an hour's recording ({size(long.stat().st_size)})",
        [*(f"{seconds} s" for seconds in RANGE_SECONDS), "target"],
        [[*figures, "200 ms"]],
    )


def measure_many_stacks(scratch: pathlib.Path) -> None:
    choices = random.Random(1)
    names = [f"f{number}" for number in range(2000)]
    file = scratch / "many.folded"
    with file.open("w") as stacks:
        for _ in range(STACKS):
            print(
                "main",
                *choices.choices(names[:4], k=6),
                *choices.choices(names, k=18),
                sep=";",
                end=" 1\n",
                file=stacks,
            )
    top, flame = cost_of([DWELL, "top", file]).peak_bytes, peak_of_flame(file)
    print_table(
        f"Peak memory for {STACKS:,} distinct stacks of 25 frames",
        ["`top`", "the flame graph", "more", "target"],
        [[size(top), size(flame), size(max(flame - top, 0)), "1024 MiB"]],
    )


def run(scratch: pathlib.Path) -> None:
    with contextlib.closing(Browser("/usr/bin/chromium")) as browser:
        rows = flame_rows(browser, scratch) + timeline_rows(browser, scratch)
    print_table("The page", ["", "until drawn", "target"], rows)
    measure_many_stacks(scratch)
    measure_ranges(scratch)
