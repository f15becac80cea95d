"""`dwell export --format html`: one file that works alone, and holds nothing private unasked."""

import stat

import pytest

from profile_maker import make_profile
from support import DWELL, LINKED, ROOT, SANITIZED, read_json, run, trace
from test_web import (
    COUNTED,
    MARKUP,
    Page,
    browse,
    browser,
    duration,
    serve,
    shop,
    shop_file,
    text_top,
)

__all__ = ["browse", "browser", "serve", "shop", "shop_file"]  # fixtures


@pytest.fixture
def export(browse, browser, tmp_path):
    def open_file(*arguments):
        file = tmp_path / "page.html"
        said = run(SANITIZED, "export", "--format=html", "-o", file, *arguments, cwd=ROOT).stderr
        page = Page(browser, file.as_uri())
        page.act("goto", page.url)
        page.file, page.said = file, said
        return page

    return open_file


def test_the_flame_graph_zooms_searches_and_inverts(export, saved):
    page = export(saved(make_profile(*COUNTED)))
    assert page.texts("nav a") == ["Flame graph", "Top"]
    assert page.tooltip_of("parse") == ["parse", "60 (60.00%)"]
    page.enter("search", "^lex$")
    assert page.text("#matched").startswith("75.0%")
    page.act("mouse.click", *page.place_of("emit"))
    assert page.labels() == ["all", "main", "emit", "lex"]
    page.press("i")
    assert page.tooltip_of("lex") == ["lex", "75 (75.00%)"]


def test_a_recording_has_the_figures_of_the_text_reports(export, shop):
    page = export(shop)
    assert page.file.stat().st_size < 2 << 20 and stat.S_IMODE(page.file.stat().st_mode) == 0o600
    page.press("2")
    for name in "cpu", "alloc_space":
        page.act("selectOption", "select[name=sample_index]", name)
        expected = text_top(f"-sample_index={name}", shop)
        assert page.top().items() <= expected.items() and len(page.top()) >= min(len(expected), 200)
    page.press("3")
    slowest = sorted(read_json("requests", shop), key=lambda each: -each["duration_ns"])
    for request in slowest[:3]:
        assert page.text("#request") == f"{duration(request['duration_ns'])} {request['name']}"
        assert [row[2] for row in page.rows(".waterfall")] == [
            duration(span["duration_ns"]) for span in request["spans"]
        ]
        page.press("j")


def test_private_parts_are_there_only_when_asked_for(export, shop, bookshop):
    private = {"notes": "FROM sales", "source": "sqlite3_step(", "commands": f'"{bookshop}'}
    for asked in [None, *private]:
        page = export(*([f"--with={asked}"] if asked else []), shop)
        text = page.file.read_text()
        found = {part for part, words in private.items() if words in text}
        assert found == {None: set(), "source": {"source", "notes"}}.get(
            asked, {asked}
        )  # it has the SQL
        assert ("notes" in page.said) == ("notes" in page.text("footer")) == (asked != "notes")


def test_a_cause_leads_to_its_request(export, build, path):
    run(DWELL, "record", "-o", path, "--request=^handle$@1", build("planted.c"), "lock")
    page = export(path)
    page.press("3")
    page.act("click", ".why >> text=orders_lock")
    assert page.state()["id"] == "100" and "orders_lock" in page.text(".split")


def test_a_difference(export, saved):
    base, after = (
        saved(make_profile(("main;grew", count), ("main;same", 40))) for count in (10, 50)
    )
    page = export("--diff_base", base, after)
    page.press("2")
    assert page.top() == text_top("-diff_base", base, after)


def test_markup_stays_text(export, build, path):
    trace(path, build("named.c", *LINKED), MARKUP)
    page = export("--with=notes,commands", path)
    page.press("3")
    assert MARKUP in page.text("#request") and not page.texts("main img, footer img")


def test_its_options_are_for_it_alone(saved):
    source = saved(make_profile(*COUNTED))
    for options, words in (("chrome", "notes"), "for --format html"), (
        ("html", "all"),
        "not one of",
    ):
        arguments = f"--format={options[0]}", f"--with={options[1]}", source
        assert words in run(SANITIZED, "export", *arguments, status=2).stderr
