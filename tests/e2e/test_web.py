"""`dwell web` in Chromium: its figures against the text reports', and what it refuses."""

import collections
import http.client
import json
import os
import re
import signal
import urllib.parse

import pytest

from bench.browser import Browser
from example import Shop
from http_protocol import send
from profile_maker import make_profile
from recording_format import chunk_of_work, pack_chunk
from support import (
    DWELL,
    LINKED,
    ROOT,
    SANITIZED,
    SKEWED,
    Cued,
    check,
    events,
    folded,
    node,
    pprof,
    read_json,
    record_script,
    run,
    shared_profile,
    tool,
    top_rows,
    trace,
    wait_until,
)

MARKUP = "</script><img src=x onerror=alert(1)>&amp\"'"
COUNTED = [("main;parse;lex", 50), ("main;parse", 10), ("main;emit;lex", 25), ("main;emit", 15)]


class Page:
    def __init__(self, browser, url):
        self.browser, self.url = browser, url
        self.call, self.act = browser.call, browser.act

    def open(self, **state):
        self.act("goto", urllib.parse.urljoin(self.url, "?" + urllib.parse.urlencode(state)))

    def press(self, *keys):
        for key in keys:
            self.act("keyboard.press", key)

    def enter(self, box, text):
        self.call("fill", f"input[name={box}]", text)
        self.press("Enter")

    def texts(self, selector):
        return self.call("all", selector, "each.textContent")

    def text(self, selector):
        return "".join(self.texts(selector))

    def rows(self, selector="main"):
        cells = "[...each.cells].map((cell) => cell.textContent)"
        return self.call("all", f"{selector} tbody tr", cells)

    def top(self):
        return {row[6]: (row[0], row[3]) for row in self.rows()}

    def state(self):
        return dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.call("url")).query))

    def drawn(self, selector="main canvas"):
        """The texts on the canvases, with their places in the window."""
        placed = (
            "each.drawn.map(({text, x, y}) => [text, x + each.getBoundingClientRect().x, "
            "y + each.getBoundingClientRect().y])"
        )
        return [label for canvas in self.call("all", selector, placed) for label in canvas]

    def labels(self, selector="main canvas"):
        return [text for text, _, _ in self.drawn(selector)]

    def place_of(self, text):
        return next((x + 2, y) for label, x, y in self.drawn() if label == text)

    def tooltip_of(self, text):
        self.call("mouse.move", *self.place_of(text))
        return self.texts("#tooltip div")

    def colour_of(self, text):
        pixel = (
            f"each.drawn.filter(({{text}}) => text === {json.dumps(text)})"
            ".map(({x, y}) => [...each.getContext('2d').getImageData(x - 2, y - 7, 1, 1).data])"
        )
        return next(found for found in self.call("all", "main canvas", pixel) if found)[0]


@pytest.fixture(scope="module")
def browser():
    node()
    chromium = Browser(tool("chromium"))
    yield chromium
    chromium.close()


@pytest.fixture
def serve(spawn):
    """Starts a server, which must end cleanly with the test."""
    servers = []

    def start(*arguments, command="web", **options):
        servers.append(spawn(SANITIZED, command, "-no_browser", *arguments, **options))
        said = ""
        while "serving at" not in said:
            said += servers[-1].stderr.readline() or pytest.fail(said)
        return re.search(r"serving at (\S+)", said)[1]

    yield start
    for server in servers:
        server.terminate()
        errors = server.communicate(timeout=60)[1]
        assert server.returncode == 0, errors


@pytest.fixture
def browse(browser, serve):
    def open_page(*arguments, **options):
        page = Page(browser, serve(*arguments, **options))
        page.act("goto", page.url)
        return page

    browser.call("fresh", {})
    yield open_page
    assert browser.call("problems") == []


@pytest.fixture(scope="module")
def shop_file(tmp_path_factory):
    return tmp_path_factory.mktemp("shop") / "shop.dwell"


@pytest.fixture
def shop(shop_file, bookshop, spawn):
    if not shop_file.exists():
        options = ("--heap=4096", "--trace", "^store_query$", "--follow-calls", 2)
        service = Shop(spawn, DWELL, "record", "-o", shop_file, *options, "--", bookshop)
        for target in (
            *(f"/books/{book}" for book in range(1, 30)),
            "/search?q=map",
            "/bestsellers",
        ):
            send(service.url, target)
        service.stop()
    return shop_file


def text_top(*arguments):
    report = pprof("-top", "-trim=false", "-unit=auto", *arguments).stdout
    return top_rows(re.sub(r" \((partial-)?inline\)$", "", report, flags=re.MULTILINE))


def duration(ns):
    size, unit = next(
        each for each in [(1e9, "s"), (1e6, "ms"), (1e3, "us"), (1, "ns")] if ns >= each[0]
    )
    return f"{ns / size:.2f}".removesuffix(".00") + unit


def get(url, target, **headers):
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc, timeout=60)
    connection.request("GET", target, headers=headers)
    reply = connection.getresponse()
    return reply.status, reply.headers, reply.read().decode()


def test_the_flame_graph(browse, saved):
    page = browse(saved(make_profile(*COUNTED)))
    assert sorted(page.labels()) == ["all", "emit", "lex", "lex", "main", "parse"]
    assert page.tooltip_of("parse") == ["parse", "60 (60.00%)"]
    page.enter("search", "^lex$")
    assert page.text("#matched") == "75 (75.00%) matches"

    page.act("mouse.click", *page.place_of("emit"))
    zoomed = ["all", "main", "emit", "lex"]
    assert page.labels() == zoomed and page.text("#matched") == "25 (25.00%) matches"
    page.act("reload")
    assert page.labels() == zoomed
    page.act("goBack")
    assert "parse" in page.labels() and page.state() == {"search": "^lex$"}

    page.press("i")
    assert page.tooltip_of("lex") == ["lex", "75 (75.00%)"]
    assert page.place_of("lex")[1] < page.place_of("main")[1]
    page.press("i", "ArrowDown", "ArrowDown")
    assert page.text("#frame") == "60 (60.00%) parse"
    page.press("Enter")
    assert page.labels() == ["all", "main", "parse", "lex"]
    page.press("Escape")
    page.enter("ignore", "parse")
    assert page.labels() == zoomed and page.text("main h2") == "40 samples of 100"


def test_every_box_of_a_real_profile_has_the_figure_of_its_folded_stacks(serve):
    source = shared_profile("real/go126-compile-template-cpu.pb.gz")
    url = serve(source)
    expected = collections.Counter()
    for stack, value in folded("-sample_index=samples", source).items():
        for depth in range(len(stack)):
            expected[stack[: depth + 1]] += value
    flame = json.loads(get(url, "/internal/flame?sample_index=samples&width=8000")[2])
    found, stack = {}, []
    for _, name, depth, _, _, cum, *_ in flame["boxes"][1:]:
        stack[depth - 1 :] = [flame["names"][name][0].replace(";", ":")]
        found[tuple(stack)] = int(cum)
    assert found == expected and not flame["hidden"]
    narrow = json.loads(get(url, "/internal/flame?width=20")[2])
    assert narrow["hidden"] and len(narrow["boxes"]) < len(flame["boxes"]) / 2


def test_a_difference_is_red_and_blue(browse, saved):
    base = saved(make_profile(("main;grew", 10), ("main;shrank", 40)))
    source = saved(make_profile(("main;grew", 50), ("main;shrank", 10)))
    page = browse("-diff_base", base, source)
    (red, _, less_blue, _), (less_red, _, blue, _) = map(page.colour_of, ("grew", "shrank"))
    assert red > less_blue + 40 and blue > less_red + 40
    assert page.tooltip_of("shrank")[1].startswith("-30 ")
    assert page.text("main h2") == "10 change in samples; 100% is 50"
    page.press("2")
    assert page.top() == text_top("-diff_base", base, source)
    page.act("click", "input[name=diff]")
    assert page.top() == text_top(source)


def test_top_and_the_controls(browse):
    source = shared_profile("real/go126-elide-heap.pb.gz")
    page = browse(source)
    page.press("2")
    assert list(page.top().items()) == list(text_top(source).items())
    page.act("selectOption", "select[name=sample_index]", "alloc_objects")
    assert page.top() == text_top("-alloc_objects", source)
    page.enter("focus", "main")
    page.enter("tagignore", "bytes=:64")
    options = ("-alloc_objects", "-focus=main", "-tagignore=bytes=:64", source)
    assert page.top() == text_top(*options)
    page.act("click", "th >> text=Cumulative")
    assert list(page.top()) == list(text_top("-cum", *options))
    page.act("click", "th >> text=Function")
    assert list(page.top()) == sorted(page.top())
    page.enter("focus", "(")
    assert "focus" in page.text("#problem")


def test_the_runtime_switch(browse, saved):
    page = browse(saved(make_profile(("main;grow;malloc", 5), drop_frames="malloc")))
    assert page.labels() == ["all", "main", "grow"]
    page.act("click", "input[name=runtime]")
    assert page.labels() == ["all", "main", "grow", "malloc"]


def test_the_source_and_the_call_graph(browse, shop):
    page = browse("-weblist=^run_query$", shop, command="pprof", cwd=ROOT)
    listed = pprof("-list=^run_query$", "-unit=auto", shop, cwd=ROOT).stdout
    expected = re.findall(r"^ +(\S+) +(\S+) +(\d+):(.*)$", listed, re.MULTILINE)
    assert any("sqlite3_step" in text and cum != "." for _, cum, _, text in expected)
    assert [(flat or ".", cum or ".", *rest) for flat, cum, *rest in page.rows()] == expected
    page.open(view="source")
    assert page.texts(".footing")[0] == "", "a function whose file is here comes first"

    page.open(view="graph", nodecount=20)
    graph = pprof("-dot", "-nodecount=20", "-nodefraction=0", "-tagshow=^bytes$", shop).stdout
    tooltips = re.findall(r'^N\d+ \[.* tooltip="(.*?)"', graph, re.MULTILINE)
    assert tooltips and sorted(page.texts("svg .node title")) == sorted(tooltips)
    page.act("click", "svg .node:has(title:text('sqlite3VdbeExec'))")
    assert page.state()["focus"] == "^sqlite3VdbeExec$"


def test_the_slowest_request_and_all_that_joins_it(browse, shop):
    page = browse(shop)
    page.press("6")
    requests = sorted(read_json("requests", shop), key=lambda each: -each["duration_ns"])
    assert [(row[0], row[2]) for row in page.rows(".list")] == [
        (each["name"], duration(each["duration_ns"])) for each in requests
    ]
    summary = run(SANITIZED, "requests", shop).stdout.splitlines()[1:]
    assert [[*row[1:], row[0]] for row in page.rows(".by-name")] == [
        [*cells[:4], cells[5]] for cells in (line.split(None, 5) for line in summary)
    ]
    bars = page.call("all", ".histogram a", "parseInt(each.title)")
    assert sum(bars) == len(requests)
    assert page.text("#request") == f"{duration(requests[0]['duration_ns'])} {requests[0]['name']}"
    page.press("j")
    assert page.state()["id"] == str(requests[1]["id"])

    page.act("click", ".list >> text=GET /bestsellers")
    [slow] = (each for each in requests if each["name"] == "GET /bestsellers")
    assert {row[0]: row[1:4] for row in page.rows(".totals")[:-1]} == {
        each["name"]: [str(each["count"]), duration(each["total_ns"]), duration(each["self_ns"])]
        for each in slow["timings"]
    }
    spans = [row for row in page.rows(".waterfall") if len(row) == 4]
    assert [(row[0], row[2]) for row in spans] == [
        (span["name"], duration(span["duration_ns"])) for span in slow["spans"]
    ]
    assert page.text(".waterfall").count("FROM sales") == 8
    assert "sql" in page.labels(".tracks canvas")
    assert any(label.startswith("store_q") for label in page.labels(".tracks canvas"))
    taken = {name for each in read_json("metrics", shop) for name, _ in each["points"]}
    assert {"cpu_user_time", "allocs_per_sec"} <= {row[0] for row in page.rows(".metrics")} <= taken
    own = f"-tagfocus=request={slow['id']}id"
    assert page.text(".total-cpu") == f"{duration(folded(own, shop).total())}, sampled"
    page.act("click", ".card:has(.total-alloc_space) >> text=Open")
    page.press("2")
    assert page.top() == text_top("-alloc_space", own, shop) != text_top("-alloc_space", shop)


def test_a_range_of_the_timeline_filters_the_other_views(browse, shop):
    page = browse(shop)
    [slow] = read_json("requests", "--name", "bestsellers", shop)
    page.open(view="requests", id=slow["id"])
    page.act("click", "text=Show in timeline")
    assert "cpu_user_time" in page.labels()
    assert duration(slow["duration_ns"]) in page.tooltip_of("GET /bestsellers")[1]
    x, y = page.place_of("GET /bestsellers")
    for step in (["move", x + 20, y], ["down"], ["move", x + 200, y], ["up"]):
        page.act("mouse." + step[0], *step[1:])
    start, end = (int(page.state()[key]) for key in ("from", "to"))
    assert slow["start_ns"] < start < end < slow["start_ns"] + slow["duration_ns"]
    page.press("z")
    assert (page.state()["start"], page.state()["end"]) == (str(start), str(end))
    page.press("2")
    assert page.top() == text_top(f"-from={start}ns", f"-to={end}ns", shop) != text_top(shop)
    page.press("6")
    assert [row[0] for row in page.rows(".list")] == ["GET /bestsellers"]


def test_the_timeline_sends_what_is_visible_and_counts_all(serve, shop):
    url = serve(shop)
    calls = read_json("calls", shop)

    def ask(query):
        timeline = json.loads(get(url, f"/internal/timeline?{query}")[2])
        rows = [row for track in timeline["tracks"] for row in track["rows"]]
        return timeline["names"], [each for row in rows for each in row]

    _, slices = ask("width=500")
    kinds = collections.Counter(event["kind"] for event in events(shop))
    stacked = sum(count for _, _, _, kind, count, *_ in slices if kind in (0, 1))
    assert stacked == len(calls) + kinds["span_begin"] > 2 * len(slices)
    call = calls[len(calls) // 2]
    start, length = call["start_ns"], call["duration_ns"]
    names, slices = ask(f"start={start}&end={start + length + 1}")
    assert (start, length, call["function"]) in [(*each[:2], names[each[2]]) for each in slices]
    assert all(begin <= start + length + 1 and begin + ns >= start for begin, ns, *_ in slices)


def test_a_wrong_clock_is_explained_and_repaired(browse, build, path):
    record_script(build, path, SKEWED)
    page = browse(path)
    page.press("5")
    assert "contradicts the recorded order by 300us" in page.text("main")
    assert not page.drawn()
    page.act("click", "text=Repair the clock")
    assert "moved 1 of 7 timestamps later, by at most 300us" in page.text("#notices")
    assert sum(label.startswith("scripted ") for label in page.labels()) == 2
    timeline = json.loads(get(page.url, "/internal/timeline?repair=1")[2])
    [send_ns] = (e["time_ns"] for e in events("--repair-clock", path) if e["kind"] == "flow_send")
    assert [0, send_ns, 1, send_ns] in timeline["flows"]


def test_lost_events_are_drawn_and_said(browse, marked, path, spawn):
    program = Cued(spawn, marked, path)
    program.stall()
    program.cue()
    program.await_ready()
    program.recorder.send_signal(signal.SIGCONT)
    program.recorder.communicate()
    lost = check(path)["lost"]
    page = browse(path)
    page.press("5")
    assert f"{lost} events were lost" in page.text("#notices")
    timeline = json.loads(get(page.url, "/internal/timeline")[2])
    assert any(track["lost"] for track in timeline["tracks"])


def test_empty_views_say_what_records_their_data(browse, saved, path):
    trace(path, "true", options=["--metrics=off", "--waits=off"])
    page = browse(path)
    for key, advice in zip("123456", ["--cpu=off"] * 4 + ["--trace", "dwell_request_begin"]):
        page.press(key)
        assert advice in page.text(".empty")
    page = browse(saved(make_profile(*COUNTED)))
    page.press("5")
    assert "dwell record" in page.text(".empty")


def test_a_recording_that_was_cut_short_says_so(browse, saved):
    page = browse(saved(pack_chunk(chunk_of_work("work", 7, 0))))
    assert page.tooltip_of("work")[1] == "7ms (100%)"
    assert "incomplete" in page.text("#notices")


def test_light_and_dark(browse, saved):
    page = browse(saved(make_profile(*COUNTED)))
    light = sum(page.colour_of("main")[:3])
    scheme = "getComputedStyle(document.documentElement).colorScheme"
    assert page.call("evaluate", scheme) == "light"
    page.press("t")
    page.act("reload")
    assert page.call("evaluate", scheme) == "dark"
    assert sum(page.colour_of("main")[:3]) < light - 30


def test_markup_in_names_is_text(browse, saved, build, path):
    page = browse(saved(make_profile((f"main;{MARKUP}", 3, {MARKUP: MARKUP}))))
    assert page.tooltip_of(MARKUP)[0] == MARKUP
    for key in "234":
        page.press(key)
        assert MARKUP in page.text("main") and not page.texts("main img, main script")
    page.call("click", "text=Tags")
    page.act("click", ".menu a")
    assert MARKUP in page.text("main") and page.state()["tagfocus"]

    trace(path, build("named.c", *LINKED), MARKUP)
    page = browse(path)
    page.press("6")
    assert [row[0] for row in page.rows(".waterfall")] == [MARKUP, f"{MARKUP}: {MARKUP}"]
    assert MARKUP in page.text("#request") and not page.texts("main img, main script")


def test_only_source_files_under_the_source_path_are_served(serve, saved, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/own.c").write_text("own text\n" * 20)
    (tmp_path / "project/unnamed.c").write_text("private\n" * 20)
    (tmp_path / "key").write_text("private\n" * 20)
    (tmp_path / "project/link.c").symlink_to(tmp_path / "key")
    files = {"a": "own.c", "b": str(tmp_path / "key"), "c": "../key", "d": "link.c", "e": "key"}
    profile = make_profile(*((name, 1) for name in files), files=files)
    url = serve("-source_path", tmp_path / "project", saved(profile))
    body = get(url, f"/internal/source?source_path={tmp_path}&file=unnamed.c")[2]
    assert "own text" in body and "private" not in body
    assert [bool(each["problem"]) for each in json.loads(body)["routines"]] == [0, 1, 1, 1, 1]
    assert get(url, "/../key")[0] == get(url, "/own.c")[0] == 404


def test_it_is_on_loopback_for_its_own_host_with_a_strict_policy(serve, saved):
    url = serve(saved(make_profile(*COUNTED)))
    assert url.startswith("http://127.0.0.1:")
    for target in ("/", "/internal/top"):
        status, headers, _ = get(url, target, Host="localhost")
        policy = headers["Content-Security-Policy"]
        assert status == 200 and "default-src 'none'" in policy and "unsafe" not in policy
        status, _, body = get(url, target, Host="elsewhere.invalid")
        assert status == 403 and "parse" not in body
    for question in ("flame?width=0", "top?rows=x", "flame?from=9&to=3", "timeline", "top?sort=no"):
        assert get(url, f"/internal/{question}")[0] == 400


def test_pprof_options_open_a_browser(spawn, saved, tmp_path):
    os.mkfifo(tmp_path / "opened")
    opener = saved(f'#!/bin/sh\necho "$1" >{tmp_path}/opened\n')
    opener.chmod(0o700)
    source = saved(make_profile(*COUNTED))
    for option, ending in (("-http=localhost:0", "/"), ("-web", "/?view=graph")):
        spawn(DWELL, "pprof", option, source, env={**os.environ, "BROWSER": str(opener)})
        url = (tmp_path / "opened").read_text().strip()
        assert url.endswith(ending) and get(url, "/")[0] == 200
    assert "missing" in run(SANITIZED, "web", tmp_path / "missing", status=1).stderr


def test_from_a_wait_to_its_stack_and_its_holder(browse, build, workspace):
    path = workspace / "recording.dwell"
    run(DWELL, "record", "-o", path, build("waiting.c"), "kinds", cwd=workspace)
    page = browse(path)
    page.open(view="timeline", tracks="^(reserve|nap) ", metrics="none")
    assert "sleep" in page.labels()
    assert page.colour_of("lock orders_lock") != page.colour_of("sleep")
    assert page.tooltip_of("lock orders_lock")[1].startswith("wait of ")

    page.act("mouse.click", *page.place_of("lock orders_lock"))
    assert re.fullmatch(r"[\d.]+m?s lock orders_lock", page.text("#wait"))
    frames = [name for (name,) in page.rows(".frames")]
    assert frames[frames.index("reserve") :][:3] == ["reserve", "live", "start_thread"]
    holder, *deeds = [row[0] for row in page.rows(".holders")]
    assert holder.startswith("held by janitor") and "sleep, in compact_and_rest > rest" in "".join(
        deeds
    )

    page.act("click", ".holders a >> nth=0")
    assert {label.split()[0] for label in page.labels() if re.fullmatch(r"\w+ \d+", label)} >= {
        "janitor",
        "reserve",
    }
    page.act("click", ".holders a >> nth=1")
    assert {"compact", "rest"} <= set(page.labels()) and "reserve" not in page.labels()


def test_idle_waits_are_left_out_until_they_are_asked_for(browse, build, path):
    run(DWELL, "record", "-o", path, build("waiting.c"), "pool")
    page = browse(path)
    page.open(view="top", sample_index="wait")
    assert "of 17 idle threads" in page.text("main h2") and page.top() == text_top("-wait", path)
    page.act("check", "input[name=idle]")
    assert "idle" not in page.text("main h2") and page.top() == text_top("-wait", "-idle", path)


@pytest.mark.alone
def test_the_waits_of_one_request(browse, build, path):
    run(DWELL, "record", "-o", path, build("waiting_requests.c", *LINKED))
    (request,) = read_json("requests", path, 1)
    page = browse(path)
    page.open(view="requests", id=1)
    rows = {title: time for title, time, _ in page.rows(".split")}
    assert rows["CPU"] == duration(request["cpu_ns"])
    (locked,) = (
        wait
        for wait in request["waits"]
        if wait["function"] == "reserve_stock" and wait["kind"] == "lock"
    )
    assert rows["lock orders_lock, in reserve_stock"] == duration(locked["ns"])
    assert page.text(".total-wait") and page.text(".total-wall")
    assert page.labels(".pair canvas").count("reserve_stock") == 2


def test_the_causes_of_slow_requests(browse, build, path):
    run(DWELL, "record", "-o", path, "--request=^handle$@1", build("planted.c"), "lock")
    causes = read_json("why", path)
    page = browse(path)
    page.open(view="requests", id=1)
    assert [row[:2] for row in page.rows(".why")][: len(causes)] == [
        [cause["text"], duration(cause["extra_ns"])] for cause in causes
    ]
    page.act("click", ".why >> text=orders_lock")
    assert page.state()["id"] == "100"
    page.act("click", ".why summary")
    wait_until(lambda: "reserve_stock" in page.labels(".why canvas"))


def test_the_shell_opens_the_page_and_goes_on(browser, shop, spawn):
    def ask(command):
        print(command, file=shell.stdin, flush=True)
        return next(line for line in shell.stderr if "serving at" in line).split()[3]

    shell = spawn(SANITIZED, "pprof", "-no_browser", shop, cwd=ROOT)
    graph, source = ask("web"), ask("weblist ^run_query$")
    assert graph.endswith("/?view=graph")
    browser.call("fresh", {})
    page = Page(browser, source)
    page.act("goto", page.url)
    assert "sqlite3_step" in page.text("main")
    output = shell.communicate("top 1\nquit\n", timeout=60)[0]
    assert shell.returncode == 0 and "flat%" in output
