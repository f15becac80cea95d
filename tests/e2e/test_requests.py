"""Request profiles, as the program itself reads them and as `dwell requests` does."""

import pathlib
import re
import statistics

import pytest

from support import (
    INCLUDE,
    LINKED,
    PROGRAMS,
    SMALL_RING,
    SANITIZED,
    about,
    check,
    folded,
    read_json,
    run,
    tool,
    trace,
)

CLOCK_SOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"
# Name, duration, unaccounted time and notes; then for each timing its count, total and self time,
# and each span's start, elapsed time, depth, part and notes.
EXPECTED = {
    "nesting": """\
nesting 51 5 user=7
  cache x1 3 3 [35+3 d1 p0 key=k]
  first x1 8 4 [39+8 d0 p0]
  second x1 8 8 [43+8 d1 p0]
  sql x2 30 30 [5+30 d1 p0 query=SELECT rows=2 late=yes] [15+20 d2 p0]
  view x1 34 1 [5+34 d0 p0]
""",
    "joining": """\
joining 92 0
  render x3 90 90 [2+30 d0 p1 by=worker] [32+30 d0 p2 by=worker] [62+30 d0 p0 by=worker]
  wait x1 62 2 [0+62 d0 p0]
""",
    "switching": """\
one 8 1
  io x1 7 7 [0+7 d0 p0 back=here]
two 10 0
  elsewhere x1 1 1 [7+1 d0 p0]
  parse x2 9 9 [0+7 d0 p0] [8+2 d0 p0]
""",
    "harmless": """\
harmless 7 1
  automatic x1 2 0 [1+2 d0 p0]
  open x1 6 6 [1+6 d1 p0]
  twice x1 0 0 [0+0 d0 p0]
next 0 0
""",
    "readers": """\
readers 0 0
  borrowed x1 0 0 [0+0 d0 p0 bytes=8]
  owner x2 0 0 [0+0 d0 p0 bytes=4] [0+0 d0 p0 bytes=0]
  raw x2 0 0 [0+0 d0 p0 bytes=4] [0+0 d0 p0 error=Bad file descriptor]
  self x2 0 0 [0+0 d0 p0 bytes=1] [0+0 d0 p0 bytes=8192]
""",
    "forking": "child 0 0\nparent 1 0\n  span x1 1 1 [0+1 d0 p0]\n",
}


def describe(request):
    def notes(owner):
        return "".join(f" {note['title']}={note['text']}" for note in owner["notes"])

    text = f"{request['name']} {request['duration_ns']} {request['unaccounted_ns']}{notes(request)}"
    for timing in request["timings"]:
        text += "\n  {name} x{count} {total_ns} {self_ns}".format(**timing)
        for span in request["spans"]:
            if span["name"] == timing["name"]:
                text += " [{start_ns}+{duration_ns} d{depth} p{part}".format(**span)
                text += f"{notes(span)}]"
    return text + "\n"


def record_mode(build, path, mode):
    program = build("request_api.c", *LINKED)
    # A large ring would count as the program's memory, as far as the recorder lets it fill.
    return trace(path, program, mode, options=["--clock=monotonic", "--on-full=wait", SMALL_RING])


@pytest.mark.parametrize("mode", EXPECTED)
def test_the_program_and_the_recording_agree(build, path, mode):
    assert run(build("request_api.c", *LINKED), mode).stdout == EXPECTED[mode]
    assert record_mode(build, path, mode).stdout == EXPECTED[mode]
    assert "".join(map(describe, read_json("requests", path))) == EXPECTED[mode]
    assert check(path).items() >= {"complete": True, "unfinished_spans": 0}.items()


@pytest.mark.parametrize("writer", [[], ["--heap"]], ids=["libdwell's", "preloaded"])
def test_texts_that_are_sent_once_read_as_they_were_given(build, path, writer):
    def read_output(result):
        return zip(*(line.split("\t") for line in result.stdout.splitlines()))

    def describe_texts(request):
        notes = (
            "".join(f" {n['title']}={n['text']}" for n in s["notes"]) for s in request["spans"]
        )
        spans = (f" [{span['name']}{text}]" for span, text in zip(request["spans"], notes))
        return request["name"] + "".join(spans)

    program = build("repeated_texts.c", *LINKED)
    texts, _ = read_output(run(program))
    own_texts, own_ns = read_output(trace(path, program, options=["--on-full=wait", *writer]))
    requests = sorted(read_json("requests", path), key=lambda request: request["id"])
    assert len(texts) == 3000 and own_texts == texts == tuple(map(describe_texts, requests))
    slept = [(int(ns), r["spans"][0]["duration_ns"]) for ns, r in zip(own_ns, requests)][::100]
    assert statistics.median(own / recorded for own, recorded in slept) == about(1, 0.01)


def test_a_repeated_note_takes_no_room_in_the_ring(build, path):
    if pathlib.Path(CLOCK_SOURCE).read_text() != "tsc\n":
        pytest.skip("the kernel does not trust the processor's counter")
    # With the recorder stopped, the ring must hold 2,000 notes of 400 bytes.
    trace(path, build("repeated_texts.c", *LINKED), "burst", options=[SMALL_RING])
    assert check(path)["lost"] == 0 and len(read_json("requests", path)) == 200


def test_work_that_came_too_late_is_counted(build, path):
    record_mode(build, path, "joining")
    assert "1 span(s) began outside" in run(SANITIZED, "requests", path).stderr


def test_memory_is_capped_and_a_recording_has_the_rest(build, path):
    run(build("request_api.c", *LINKED), "capped")
    record_mode(build, path, "capped")
    shown = run(SANITIZED, "requests", "--slowest=1", path).stdout
    assert re.search(r"200000 +200us +200us +100% +step", shown) and "not drawn" in shown


def test_threads_that_exit_with_requests_open(build, path):
    run(build("request_api.c", *LINKED), "exiting")
    record_mode(build, path, "exiting")
    assert [request["finished"] for request in read_json("requests", path)] == [True] * 3000


def test_signal_handlers_mark_spans_in_a_request(build, path):
    run(build("request_api.c", *LINKED), "interrupted")
    record_mode(build, path, "interrupted")
    assert check(path)["complete"]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_disabled_callbacks_and_readers_still_work(tmp_path, compiler):
    source = r"""
        #include <dwell_http.h>
        static void count(void *calls) { ++*(int *)calls; }
        int main(void) {
            int calls = 0;
            char byte = 0;
            dwell_request *request = dwell_request_begin("request");
            dwell_time("name", count, &calls);
            dwell_time_noted("name", "title", "text", count, &calls);
            calls += (int)dwell_timed_read("name", 0, &byte, 1);
            FILE *timed = dwell_timed_borrow("name", stdin);
            calls += getc(timed) == 'b';
            dwell_timed_return(timed);
            calls += getc(stdin) == 'c';
            dwell_timings_free(dwell_request_timings(request));
            dwell_http_end(dwell_http_begin(dwell_http_create(NULL), NULL));
            return calls + (int)dwell_request_id(dwell_request_switch(request));
        }"""
    flags = ["-DDWELL_DISABLE", "-Wall", "-Wextra", "-Werror", INCLUDE, "-o", tmp_path / "app"]
    run(tool(compiler), *flags, "-xc", "-", input=source)
    run(tmp_path / "app", input="abc", status=5)
    run(tool(compiler), *flags, "-pthread", PROGRAMS / "serves_requests.c")


def test_finding_the_slow_request(build, record):
    path = record(build("serves_requests.c", *LINKED), options=["--heap=1"]).path
    *quick, slow, stuck = read_json("requests", path)
    assert (len(quick), stuck["finished"], stuck["spans"][0]["open"]) == (100, False, True)

    listing = run(SANITIZED, "requests", path)
    _, slow_row, quick_row = (line.split(None, 5) for line in listing.stdout.splitlines())
    assert slow_row[4:] == [str(slow["id"]), "GET /slow\\x1b[31m"]
    durations = sorted(request["duration_ns"] for request in quick)
    units = {"ns": 1, "us": 1e3, "ms": 1e6}
    assert [float(cell[:-2]) * units[cell[-2:]] for cell in quick_row[1:4]] == [
        about(durations[rank], 0.01) for rank in (49, 98, 99)
    ]
    assert "1 request(s) never ended" in listing.stderr

    slowest = read_json("requests", "--slowest=3", path)
    assert [request["duration_ns"] for request in slowest] == [
        slow["duration_ns"],
        *durations[:-3:-1],
    ]
    assert read_json("requests", path, slow["id"]) == slowest[:1]
    assert [row["function"] for row in slowest[0]["cpu"][:2]] == ["scan_table", "compress"]
    assert slowest[0]["heap"][0] == {"function": "scan_table", "bytes": 5000}
    assert read_json("requests", "--slowest=1", "--name=quick", path)[0]["name"] == "GET /quick"
    assert "no request 999" in run(SANITIZED, "requests", path, 999, status=1).stderr

    waterfall = run(SANITIZED, "requests", path, slow["id"]).stdout
    assert not re.search(r"[\x00-\x09\x0b-\x1f]", waterfall)
    for part in (
        "|##",
        'query: SELECT "x"\\x0d\\x0a\\x1b[2JFROM t',
        "compress (part 1)",
        "scan_table",
    ):
        assert part in waterfall

    everything, own = folded(path), folded(f"-tagfocus=request={slow['id']}", path)
    for function in ("scan_table", "compress"):
        assert own.through(function).ms == about(everything.through(function).ms, 0.05)
    assert everything.through("between_requests") and not own.through("between_requests")
    assert folded("-alloc_space", f"-tagfocus=request={quick[7]['id']}", path).total() == 10
