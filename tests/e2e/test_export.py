"""What the viewers' own loaders find in an export is what `dwell events` lists."""

import collections
import json
import re

import pytest

import support
import recording_format as spec
from support import CLOCK_STATUS, DWELL, LINKED, ROOT, SANITIZED, run

FORMATS = ["chrome", "speedscope"]
NESTING = {
    "outer": [],
    "first": ["outer"],
    "innermost": ["outer", "first"],
    "second": ["outer"],
    "worker": [],
    "task": ["worker"],
}

Span = collections.namedtuple("Span", "tid start end")


def export(format, recording, *options, **run_options):
    return run(SANITIZED, "export", "--format", format, *options, recording, **run_options)


def view_file(format, file):
    return json.loads(run(support.node(), ROOT / f"tests/viewers/{format}.mjs", file).stdout)


def view(format, recording):
    file = recording.with_suffix(".json")
    export(format, recording, "-o", file)
    understood = view_file(format, file)
    faults = {"chrome": ["misnested", "unpaired"], "speedscope": ["schema_errors"]}[format]
    assert [fault for kind in faults for fault in understood[kind]] == []
    return understood


class Scene:
    """A recording of tests/programs/exported.c."""

    def __init__(self, path):
        self.path = path
        listing = run(SANITIZED, "events", "--json", path, status=None, text=False)
        if listing.returncode == CLOCK_STATUS:
            pytest.skip("this machine's clock contradicts the recorded order")
        assert listing.returncode == 0, listing.stderr
        self.events = [json.loads(line) for line in listing.stdout.splitlines()]
        ends = {event["name"]: event["time_ns"] for event in self.of_kind("span_end")}
        self.spans = {
            event["name"]: Span(event["tid"], event["time_ns"], ends.get(event["name"]))
            for event in self.of_kind("span_begin")
        }

    def of_kind(self, *kinds):
        return [event for event in self.events if event["kind"] in kinds]


@pytest.fixture
def play(build, tmp_path):
    def record_scene(name):
        path = tmp_path / "scene.dwell"
        run(
            DWELL,
            "record",
            "--cpu=off",
            "--waits=off",
            "-o",
            path,
            "--",
            build("exported.c", *LINKED),
            name,
        )
        return Scene(path)

    return record_scene


def by_name(items):
    named = {item["name"]: item for item in items}
    assert len(named) == len(items)
    return named


def span_slices(chrome):
    return [item for item in chrome["slices"] if item["category"] == "span"]


def chrome_spans(chrome):
    return {
        name: Span(item["tid"], item["start_ns"], item["start_ns"] + item["duration_ns"])
        for name, item in by_name(span_slices(chrome) + chrome["async_slices"]).items()
    }


def speedscope_spans(speedscope):
    """Joins the pieces of a span that had to be cut to nest, which must leave no gap."""
    spans = {}
    for profile in speedscope["profiles"]:
        assert (profile["type"], profile["unit"]) == ("evented", "nanoseconds")
        tid = int(re.search(r"thread (\d+)", profile["name"])[1])
        for call in profile["calls"]:
            so_far = spans.get(call["name"], Span(tid, call["start"], call["start"]))
            assert (so_far.tid, so_far.end) == (tid, call["start"])
            spans[call["name"]] = so_far._replace(end=call["end"])
    return spans


def viewed_spans(format, scene):
    read = {"chrome": chrome_spans, "speedscope": speedscope_spans}[format]
    return read(view(format, scene.path))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "name, count",
    [("nested", 6), ("handed_over", 3), ("overlapping", 2), ("forked", 2), ("odd_names", 7)],
)
def test_spans_keep_their_names_threads_and_times(play, format, name, count):
    scene = play(name)
    assert len(scene.spans) == count
    assert viewed_spans(format, scene) == scene.spans


def test_chrome_nests_scopes_on_named_threads(play):
    scene = play("nested")
    chrome = view("chrome", scene.path)
    assert {item["name"]: item["inside"] for item in span_slices(chrome)} == NESTING
    assert {(thread["pid"], thread["tid"], thread["name"]) for thread in chrome["threads"]} == {
        (event["pid"], event["tid"], "exported") for event in scene.events
    }


def test_speedscope_nests_scopes_in_a_profile_for_each_thread(play):
    profiles = view("speedscope", play("nested").path)["profiles"]
    assert len(profiles) == 2
    assert {call["name"]: call["inside"] for each in profiles for call in each["calls"]} == NESTING


@pytest.mark.parametrize("name, span", [("handed_over", "handed over"), ("overlapping", "early")])
def test_chrome_gives_a_span_that_cannot_nest_its_own_track(play, name, span):
    assert list(by_name(view("chrome", play(name).path)["async_slices"])) == [span]


@pytest.mark.parametrize("format", FORMATS)
def test_a_span_never_ended_lasts_past_its_threads_last_event(play, format):
    scene = play("unended")
    spans = viewed_spans(format, scene)
    assert spans["never ended"].end >= scene.spans["ended"].end
    assert {**spans, "never ended": spans["never ended"]._replace(end=None)} == scene.spans


def test_chrome_keeps_slices_that_end_together(saved):
    begins = [{"kind": 1, "time": 3620296 + 1549 * depth} for depth in range(20)]
    ends = [{"kind": 2, "time": 3736447}] * 10
    chunk = spec.chunk_of_events([(1, 0, begins + ends)])
    slices = view("chrome", saved(spec.pack_chunk([*chunk, (spec.END, b"")])))["slices"]
    assert [item["start_ns"] + item["duration_ns"] for item in slices] == [3736447] * 20


def test_chrome_marks_a_span_never_ended(play):
    slices = span_slices(view("chrome", play("unended").path))
    marks = {item["name"]: item["args"].get("end") for item in slices}
    assert marks == {"never ended": "unfinished", "ended": None}


@pytest.mark.parametrize("name, count", [("noted", 5), ("odd_names", 2)])
def test_chrome_has_every_note_and_instant(play, name, count):
    scene = play(name)
    instants = view("chrome", scene.path)["instants"]
    assert len(instants) == count
    assert [
        (item["tid"], item["start_ns"], item["name"], item["args"].get("text")) for item in instants
    ] == [
        (event["tid"], event["time_ns"], event["name"], event.get("text"))
        for event in scene.of_kind("note", "instant")
    ]


def test_chrome_says_which_span_a_note_is_for(play):
    instants = by_name(view("chrome", play("noted").path)["instants"])
    assert instants["table"]["args"] == {"text": "users", "span": "query"}
    assert instants["status"]["args"] == {"text": "200", "span": "request"}
    assert instants["status"]["inside"] == ["request", "query"]


@pytest.mark.parametrize("name, receives", [("round_trip", 2), ("broadcast", 2), ("forked", 1)])
def test_chrome_draws_an_arrow_for_every_edge(play, name, receives):
    scene = play(name)
    sources = {event["id"]: event for event in scene.events if "id" in event}
    followers = scene.of_kind("flow_receive", "thread_start", "thread_join")
    edges = [(sources[event["after"]], event) for event in followers if "after" in event]
    assert sum(source["kind"] == "flow_send" for source, _ in edges) == receives
    arrows = view("chrome", scene.path)["flows"]
    assert sorted(
        [(end["pid"], end["tid"], end["start_ns"], end["name"]) for end in arrow]
        for arrow in arrows
    ) == sorted(
        [(end["pid"], end["tid"], end["time_ns"], end["kind"]) for end in edge] for edge in edges
    )


@pytest.mark.parametrize("format", FORMATS)
def test_odd_names_survive_and_invalid_utf8_leaves_the_rest_readable(play, format):
    names = set(viewed_spans(format, play("odd_names")))
    valid = {'"quoted" \\ back', "line\nfeed\ttab\x01\x1b\x7f", "caf\xe9 \U0001f525"}
    assert valid <= names
    assert {name.split()[0] for name in names - valid} == {"stray", "surrogate", "overlong", "cut"}


def test_speedscope_totals_cpu_samples_as_the_profile_does(build, tmp_path):
    recorded = support.record(tmp_path / "cpu.dwell", build("split.c"), 5)
    profile, *others = view("speedscope", recorded.path)["profiles"]
    assert [other["name"] for other in others] in (["wait", "wall"], ["wall"])
    assert (profile["type"], profile["name"], profile["unit"]) == ("sampled", "cpu", "nanoseconds")
    stacks = recorded.stacks
    assert stacks.through("three_parts").total() > 0
    assert {frame["name"]: (frame["self"], frame["total"]) for frame in profile["frames"]} == {
        name: (stacks.ending_in(name).total(), stacks.through(name).total())
        for stack in stacks
        for name in stack
    }


@pytest.mark.parametrize("format", FORMATS)
def test_standard_output_gets_what_a_file_does(play, format, tmp_path):
    recording = play("nested").path
    export(format, recording, "-o", tmp_path / "out")
    assert export(format, recording, text=False).stdout == (tmp_path / "out").read_bytes()


def assert_failure_keeps_the_output(format, recording, folder, status=1):
    folder.mkdir()
    (folder / "out").write_text("earlier")
    assert export(format, recording, "-o", folder / "out", status=status).stderr
    assert {file.name: file.read_text() for file in folder.iterdir()} == {"out": "earlier"}


@pytest.mark.parametrize("format", FORMATS)
def test_an_unreadable_recording_leaves_the_output_untouched(format, saved, tmp_path):
    assert_failure_keeps_the_output(format, saved("not a recording"), tmp_path / "exports")


def test_an_unknown_format_leaves_the_output_untouched(play, tmp_path):
    assert_failure_keeps_the_output("svg", play("nested").path, tmp_path / "exports", status=2)


def test_a_failure_after_writing_began_leaves_the_output_untouched(tmp_path):
    """speedscope cannot open a file with no profile, which shows only at the end."""
    run(DWELL, "record", "--cpu=off", "--waits=off", "-o", tmp_path / "empty.dwell", "--", "true")
    assert_failure_keeps_the_output("speedscope", tmp_path / "empty.dwell", tmp_path / "exports")


def test_the_speedscope_check_can_fail(play, saved):
    file = json.loads(export("speedscope", play("nested").path).stdout)
    file["profiles"][0]["unit"] = "fortnights"
    assert view_file("speedscope", saved(json.dumps(file)))["schema_errors"]


def test_the_chrome_check_can_fail(play, saved):
    file = json.loads(export("chrome", play("overlapping").path).stdout)
    file["traceEvents"] = [event for event in file["traceEvents"] if event["ph"] != "e"]
    assert list(by_name(view_file("chrome", saved(json.dumps(file)))["unpaired"])) == ["early"]
