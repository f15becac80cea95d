"""What programs mark with <dwell.h>, as `dwell events` and the profiles show it."""

import os
import re

import pytest

from support import (
    DWELL,
    INCLUDE,
    LINKED,
    PREFIX,
    PROGRAMS,
    SANITIZED,
    check,
    events,
    folded,
    run,
    tool,
    trace,
)

ARCHIVE = (INCLUDE, str(PREFIX / "lib/libdwell.a"))
STRICT = ("-Wall", "-Wextra", "-Wshadow", "-Werror")
TOUR = [
    ("span_begin", "tour"),
    ("span_begin", "inner"),
    ("note", "rows"),
    ("span_end", "inner"),
    ("span_begin", "job 1"),
    ("flow_send", ""),
    ("instant", "sent"),
    ("thread_create", ""),
    ("thread_start", ""),
    ("flow_receive", ""),
    ("note", "by"),
    ("span_end", "job 1"),
    ("thread_end", ""),
    ("thread_join", ""),
    ("span_end", "tour"),
]


def outline(listed):
    return [(event["kind"], event["name"]) for event in listed]


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--order=total",),
        ("--clock=monotonic",),
        ("--heap=1",),
        ("--cpu=100", "--sampler=timer"),
    ],
)
def test_a_tour_of_the_api(marked, path, options):
    assert "warning" not in trace(path, marked, "tour", options=options).stderr
    listed = events(path)
    assert outline(listed) == TOUR
    for tid in {event["tid"] for event in listed}:
        numbers = [event["seq"] for event in listed if event["tid"] == tid]
        assert numbers == list(range(len(numbers)))
    notes = [(event["span"], event["text"]) for event in listed if event["kind"] == "note"]
    assert notes == [("inner", "3 of many"), ("job 1", "the worker")]
    assert listed[9]["after"] == listed[5]["id"]
    assert listed[4]["tid"] != listed[11]["tid"]
    assert listed[-1]["duration_ns"] == listed[-1]["time_ns"] - listed[0]["time_ns"]
    assert check(path).items() >= {"events": len(TOUR), "lost": 0, "complete": True}.items()


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", ARCHIVE),
        ("gcc", (*LINKED, "-O0", "-std=gnu99", "-no-pie", "-fno-pie")),
        ("clang", (*LINKED, "-fno-plt", "-Wl,-z,now")),
        ("g++", LINKED),
        ("clang++", (*ARCHIVE, "-Wno-deprecated")),
    ],
)
def test_compilers_and_ways_to_link(build, path, compiler, flags):
    trace(path, build("marked.c", *flags, *STRICT, compiler=compiler), "tour")
    assert outline(events(path)) == TOUR


def test_a_static_program_is_told_that_its_threads_are_not_ordered(build, path):
    program = build("marked.c", *ARCHIVE, "-static", "-Wl,--fatal-warnings")
    assert "--order=total" in trace(path, program, "tour").stderr
    assert "warning" not in trace(path, program, "tour", options=["--order=total"]).stderr
    unseen = ("thread_create", "thread_start", "thread_end", "thread_join")
    assert [e for e in outline(events(path)) if e[0] not in unseen] == [
        e for e in TOUR if e[0] not in unseen
    ]


@pytest.mark.parametrize("flags", [LINKED, ARCHIVE])
def test_cpp_threads_and_exceptions(build, path, flags):
    trace(path, build("threaded.cpp", *flags, *STRICT))
    assert [name or kind for kind, name in outline(events(path))] == [
        *("thread_create", "thread_start", "lambda", "lambda", "thread_end", "thread_join"),
        *("thrower", "thrower", "on purpose"),
    ]


def test_the_archive_defines_only_the_api():
    symbols = run(
        tool("nm"), "-g", "--defined-only", "-j", PREFIX / "lib/libdwell.a"
    ).stdout.split()
    assert "dwell_span_start" in symbols
    assert all(symbol.startswith("dwell_") for symbol in symbols)


def test_without_a_recorder(marked):
    assert run(marked, "tour").stderr == run(marked, "odd_text").stderr == ""


@pytest.mark.parametrize("compiler", ["gcc", "clang", "g++", "clang++"])
def test_disabled(tmp_path, compiler):
    language = "-xc++" if "+" in compiler else "-xc"
    source = """
        #include <dwell.h>
        static int calls;
        static const char *name(void) { calls++; return "name"; }
        int main(void) {
            DWELL_SCOPE("scope");
            int only_for_dwell = 1;
            dwell_span span = dwell_span_start(name());
            dwell_span_notef(span, name(), "%d %d", calls++, only_for_dwell);
            dwell_note(name(), name());
            dwell_instant(name());
            dwell_flow_send();
            dwell_flow_receive(dwell_flow_send() + (uint64_t)calls++);
            dwell_heap_alloc(name(), 1);
            dwell_span_end(span);
            return calls + DWELL_ON;
        }\n"""
    for flags, status in [(("-DDWELL_DISABLE", INCLUDE), 0), (LINKED, 9)]:
        run(
            tool(compiler),
            "-O0",
            *STRICT,
            "-pedantic",
            language,
            "-",
            "-o",
            tmp_path / "app",
            *flags,
            input=source,
        )
        run(tmp_path / "app", status=status)
    run(
        tool(compiler),
        "-DDWELL_DISABLE",
        "-D_GNU_SOURCE",
        INCLUDE,
        "-pthread",
        language,
        PROGRAMS / "marked.c",
        "-o",
        tmp_path / "app",
    )


def test_odd_and_long_text(marked, path):
    trace(path, marked, "odd_text")
    begin, empty, large, formatted, both, end, unnamed, _ = events(path)
    assert begin["name"] == end["name"] == '"quoted"\r\n\x1b[31m\\xff'
    assert (empty["name"], empty["text"], unnamed["name"]) == ("", "", "")
    assert (large["text"], large["cut_bytes"]) == ("é" * 16383, 40000 - 32766)
    assert formatted["text"] == "é" * 5000 and "cut_bytes" not in formatted
    assert (both["name"], both["text"], both["cut_bytes"]) == (
        "é" * 511,
        large["text"],
        large["cut_bytes"],
    )
    text = run(SANITIZED, "events", path).stdout
    assert len(text.splitlines()) == 9 and not re.search(r"[\x00-\x09\x0b-\x1f]", text)


def test_filters(marked, path):
    trace(path, marked, "tour")
    listed = events(path)
    worker = [event for event in listed if event["tid"] != event["pid"]]
    assert events("--thread", worker[0]["tid"], path) == events("--thread=^work", path) == worker
    assert outline(events("--name=^inner$", path)) == TOUR[1:4]
    assert outline(events("-kind", "flow", path)) == [("flow_send", ""), ("flow_receive", "")]
    assert events("--pid=1", path) == []
    start, end = listed[3]["time_ns"], listed[9]["time_ns"]
    assert events(f"--from={start}ns", f"--to={end}ns", path) == [
        event for event in listed if start <= event["time_ns"] < end
    ]
    assert "--name" in run(SANITIZED, "events", "--name=(", path, status=2).stderr


@pytest.mark.parametrize("command", [["events"], ["check"], ["export", "--format=chrome"]])
def test_files_that_are_no_recording(command, saved, tmp_path):
    for file, cause in [
        (saved("text\n"), "not a dwell recording"),
        (saved(""), "not a dwell"),
        (tmp_path / "none", "No such file"),
    ]:
        result = run(SANITIZED, *command, file, status=1)
        assert result.stdout == "" and str(file) in result.stderr and cause in result.stderr


def test_a_recording_without_events(path):
    trace(path, "true")
    assert events(path) == [] and "<dwell.h>" in run(SANITIZED, "events", path).stderr
    assert check(path).items() >= {"events": 0, "complete": True}.items()


def test_events_can_be_turned_off(marked, path):
    trace(path, marked, "tour", options=["--event-ring=off"])
    assert events(path) == []
    unshared = trace(path, "env", options=["--event-ring=off", "--metrics=off"])
    assert unshared.stdout == run("env", env=os.environ).stdout


def test_joined_recordings_and_pipes(marked, path):
    trace(path, marked, "tour")
    first = path.read_bytes()
    trace(path, marked, "tour")
    listed = run(DWELL, "events", "--json", "-", input=first + path.read_bytes(), text=False)
    assert listed.stdout.count(b"\n") == 2 * len(TOUR) and listed.stderr == b""


def test_samples_are_labelled_with_their_span(marked, record):
    recorded = record(marked, "phases", options=["--heap=1"])

    def by_function(*options):
        stacks = folded(*options, recorded.path)
        return [stacks.through(name).total() for name in ("parse", "lex", "render", "idle")]

    # A function has a little time outside its span, but not below toil.
    parse, lex, render, idle = by_function("-focus=^toil$")
    assert min(parse - lex, lex, render, idle) > 50e6
    for focus, expected in [
        ("span=parse", [parse - lex, 0, 0, 0]),
        ("span=lex", [lex, lex, 0, 0]),
        ("span_path=parse", [parse, lex, 0, 0]),
        ("span=render", [0, 0, render, 0]),
    ]:
        assert by_function("-focus=^toil$", f"-tagfocus={focus}") == expected
    assert by_function("-alloc_space", "-tagfocus=span=parse") == [1000, 0, 0, 0]
    assert by_function("-alloc_space", "-tagfocus=span=lex") == [20, 20, 0, 0]
    assert by_function("-alloc_space", "-tagfocus=span=render") == [0, 0, 300, 0]
    assert by_function("-alloc_space", "-tagignore=span=.") == [0, 0, 0, 4]
