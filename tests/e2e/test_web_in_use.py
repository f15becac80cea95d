"""What went wrong in ordinary use of the page: filters, names, many tracks, narrow windows."""

import json
import os
import shutil
import time
import urllib.parse

import pytest

from profile_maker import make_profile
from support import DWELL, LINKED, ROOT, SKEWED, pprof, read_json, record_script, run, wait_until
from test_web import COUNTED, browse, browser, get, serve, shop, shop_file, text_top

__all__ = ["browse", "browser", "serve", "shop", "shop_file"]  # fixtures


@pytest.fixture(scope="module")
def crowd_file(tmp_path_factory):
    return tmp_path_factory.mktemp("crowd") / "crowd.dwell"


@pytest.fixture
def crowd(crowd_file, build):
    if not crowd_file.exists():
        run(DWELL, "record", "-o", crowd_file, build("crowded_requests.c", *LINKED))
    return crowd_file


def tracks_in_window(page):
    return [text for text, x, y in page.drawn() if text.startswith("crowded_re") and 68 < y < 900]


def test_every_filter_shows_in_every_view_and_can_be_removed(browse, shop):
    page = browse("-ignore=nothing", shop)
    for view in "flame top source graph timeline requests callers".split():
        page.open(view=view, focus="main", name="books")
        assert page.texts("#filters .chip") == ["focus=main ✕", "ignore=nothing ✕", "name=books ✕"]
    page.act("click", "#filters >> text=ignore=")
    assert page.texts("#filters .chip") == ["focus=main ✕", "name=books ✕"]
    page.act("click", "text=Clear all")
    assert not page.texts("#filters .chip")


def test_filters_do_not_reach_where_they_make_no_sense(browse, shop):
    [slow] = read_json("requests", "--name", "bestsellers", shop)
    page = browse("-focus=nothing", shop)
    page.open(view="requests", id=slow["id"])
    assert page.text(".total-cpu")
    page.enter("name", "search")
    assert page.text("#request").endswith("GET /search")
    page.open(view="timeline", request=slow["id"])
    page.press("r")
    assert "request" not in page.state() and "to" in page.state()


def test_back_stops_at_each_filter_and_top_leaves_the_zoom(browse, saved):
    page = browse(saved(make_profile(*COUNTED)))
    page.enter("focus", "parse")
    page.enter("focus", "emit")
    page.act("goBack")
    assert page.state() == {"focus": "parse"}
    page.open()
    page.act("mouse.click", *page.place_of("emit"))
    page.press("2")
    page.act("click", "td >> text=parse")
    assert page.text("#matched") == "60 (60.00%) matches"


@pytest.mark.parametrize("options", [(), ("-lines",)])
@pytest.mark.parametrize("name", ["pkg.(*T).M", "lib.so+0xb83d0", "[kernel]", "a\x1b[1m", b"a\xff"])
def test_actions_and_search_find_a_frame_whatever_its_title(browse, saved, name, options):
    name = name if isinstance(name, bytes) else name.encode()
    if options:
        source = saved(
            make_profile((f"main;{name.decode(errors='replace')}", 30), ("main;kernel", 10))
        )
    else:
        source = saved(b"main;" + name + b" 30\nmain;kernel 10\n")
    page = browse(*options, source)
    page.press("2")
    title = page.rows()[0][6]
    page.enter("search", title)
    assert [row[6] for row in page.rows()] == [title]
    page.press("1")
    assert page.text("#matched") == "30 (75.00%) matches"
    page.open(view="top")
    page.act("click", "tbody tr >> text=Focus")
    assert page.text("main h2") == "30 samples of 40"
    page.open(view="top")
    page.act("dblclick", "tbody tr >> text=Ignore")
    assert page.text("main h2") == "10 samples of 40"


def test_empty_views_give_their_true_reason(browse, saved):
    source = saved(make_profile(*COUNTED))
    page = browse("-diff_base", source, source)
    assert "no difference from the base" in page.text(".empty")
    page.call("click", "text=Tags")
    wait_until(lambda: "no tags" in page.text(".menu"))
    page.press("Escape")
    assert not page.texts(".menu[open]")
    page.open(view="unheard-of", diff=0, focus="nothing")
    assert "left by the filters" in page.text(".empty") and page.texts("select:not([hidden])")


def test_callers_and_callees_are_those_of_peek(browse, saved):
    source = saved(make_profile(*COUNTED, ("main;lex;lex;read", 7)))
    page = browse(source)
    page.open(view="top")
    page.act("click", "tbody tr >> text=Callers")
    lines = pprof("-peek=^lex$", source).stdout.splitlines()
    peeked = [(words[-1], words[0]) for words in map(str.split, lines) if words[2:3] == ["|"]]
    assert [(row[3], row[0]) for row in page.rows()] == peeked and len(peeked) == 4
    page.act("click", ".callers >> text=emit")
    assert page.text("main h2") == "emit"


def test_source_with_assembly_and_a_file_that_was_edited(browse, shop, tmp_path):
    page = browse(shop, cwd=ROOT)
    page.open(view="source", list="^store_query$", assembly=1)
    listed = pprof("-disasm=^store_query$", "-unit=auto", shop).stdout.splitlines()[1:]
    assert page.texts(".assembly div") == listed and page.texts(".assembly .hot")
    assert "was changed after" not in page.text("main")

    shutil.copy(ROOT / "tests/programs/waiting.c", tmp_path / "own.c")
    headers = f"-I{ROOT}/tests/programs"
    run("gcc", "-g", "-D_GNU_SOURCE", "-pthread", headers, "own.c", cwd=tmp_path)
    run(DWELL, "record", "./a.out", "kinds", cwd=tmp_path)
    os.utime(tmp_path / "own.c", (time.time() + 60,) * 2)
    page = browse("-wall", "recording.dwell", cwd=tmp_path)
    page.open(view="source", list="^reserve$")
    assert "was changed after the recording" in page.text("main")


def test_choosing_between_sources_and_comparing_them(browse, shop, crowd):
    page = browse(shop, crowd)
    page.press("6")
    assert "Choose one above" in page.text(".empty")
    page.act("selectOption", "select[name=source]", "1")
    assert len(page.rows(".list")) == len(read_json("requests", shop))
    page.press("2")
    page.open(view="top", source=1, rows=100000)
    assert page.top() == text_top(shop)
    page.act("selectOption", "select[name=against]", "2")
    assert page.top() == text_top("-diff_base", crowd, shop)


def test_scrolling_through_a_thousand_tracks_keeps_the_place(browse, crowd):
    page = browse(crowd)
    page.press("5")
    first = tracks_in_window(page)
    page.call("evaluate", "scrollTo(0, document.body.scrollHeight / 2)")
    wait_until(lambda: page.state().get("track") and tracks_in_window(page))
    middle = tracks_in_window(page)
    assert len(middle) > 5 and not set(middle) & set(first)
    for action in (["reload"], ["keyboard.press", "s"], ["keyboard.press", "t"]):
        page.act(*action)
        assert tracks_in_window(page)[:5] == middle[:5]
    page.enter("tracks", rf"\b{first[0].split()[-1]}$")
    assert tracks_in_window(page) == first[:1]

    pids = []
    while len(pids) < 1200:
        answer = json.loads(get(page.url, f"/internal/timeline?position={len(pids)}")[2])
        pids += [track["pid"] for track in answer["tracks"][len(pids) - answer["first"] :]]
    assert pids == sorted(pids) and len(set(pids) - {0}) == 3


def test_show_in_timeline_finds_a_request_among_them(browse, crowd):
    [needle] = read_json("requests", "--name=needle", crowd)
    page = browse(crowd)
    page.open(view="requests", id=needle["id"])
    page.act("click", "text=Show in timeline")
    assert any(text == "needle" and 68 < y < 900 for text, _, y in page.drawn())


def test_a_hung_request_comes_first_also_in_a_narrow_window(browse, browser, crowd):
    browser.call("fresh", {"viewport": {"width": 960, "height": 900}})
    page = browse(crowd)
    page.press("6")
    assert page.rows(".list")[0][0] == page.rows(".by-name")[0][0] == "stuck"
    assert "(unnamed)" in [row[0] for row in page.rows(".by-name")]
    assert page.text("#request").startswith("unfinished after ")
    assert sum(page.call("all", ".histogram a", "parseInt(each.title)")) == 1202
    assert "stuck" in page.labels(".tracks canvas")
    boxes = page.call("all", ".sidebar > *", "each.getBoundingClientRect().top")
    assert boxes[0] == boxes[1]
    for key in "1234567":
        page.press(key)
        assert page.call("evaluate", "document.documentElement.scrollWidth") <= 960


def test_the_graph_keeps_its_zoom_in_the_url(browse, saved):
    page = browse(
        saved(make_profile(*COUNTED, *((f"main;small{n}", 1) for n in range(30)), ("main", 9000)))
    )
    page.press("4", "w")
    assert len(page.texts("svg .node")) == 34
    wait_until(lambda: "box" in page.state())
    page.act("reload")
    assert page.call("all", "svg", "each.getAttribute('viewBox')") == [
        page.state()["box"].replace("_", " ")
    ]


def test_goroutine_tracks_and_the_source_of_gos_library(browse, build, spawn, path, tmp_path):
    recorder = spawn(DWELL, "record", "-o", path, "--requests", build("goplanted", compiler="1.19"))
    address = recorder.stdout.readline().split()[0]
    for _ in range(300):  # each connection has a goroutine of its own
        get(address, "/cpu")
    get(address, "/cpu?slow=1")
    recorder.communicate(timeout=60)
    page = browse(path, cwd=tmp_path, env={**os.environ, "GOROOT": "/usr/lib/go-1.19"})
    page.press("6")
    [goroutine] = (
        label for label in page.labels(".tracks canvas") if label.startswith("goroutine")
    )
    page.act("click", "text=Show in timeline")
    assert any(text == goroutine and 68 < y < 900 for text, _, y in page.drawn())
    page.open(view="source", list=r"^net/http\.\(\*conn\)\.serve$")
    assert "ServeHTTP(w, w.req)" in page.text(".listing")


def test_an_arrow_whose_other_end_is_out_of_view(browse, build, path):
    record_script(build, path, SKEWED)
    page = browse("-repair-clock", path)
    whole = json.loads(get(page.url, "/internal/timeline")[2])
    _, sent_ns, _, received_ns = next(flow for flow in whole["flows"] if flow[::2] == [0, 1])
    receiver = whole["tracks"][1]["title"]
    query = urllib.parse.urlencode({"tracks": f"^{receiver}$"})
    assert [-1, sent_ns, 0, received_ns] in json.loads(
        get(page.url, f"/internal/timeline?{query}")[2]
    )["flows"]
