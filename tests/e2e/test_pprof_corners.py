"""The right results that ../shared/profiles/README.md gives, and the files that pprof refuses."""

import re
import xml.etree.ElementTree as xml

import pytest

from support import flat_rows, folded, pprof, shared_profile, tool

B_AND_C = {"b": "7", "c": "3"}


def total_of(report):
    return re.search(r" of (\S+) total", report)[1]


@pytest.mark.parametrize(
    "name, options, flat, total",
    [
        ("elide-below-reflect", [], {"x.f": "100MB", "runtime.newobject": "1MB"}, "101MB"),
        (
            "elide-below-reflect",
            ["-runtime"],
            {"runtime.makeslice": "100MB", "runtime.newobject": "1MB"},
            "101MB",
        ),
        ("elide-below-panic", [], {"user.f": "10"}, "10"),
        ("elide-allocator", [], {"main": "10"}, "10"),
        ("elide-inlined-allocator", [], {"main": "10"}, "10"),
        *(
            (name, [], B_AND_C, "10")
            for name in [
                "bad-drop-frames",
                "packed-and-unpacked",
                "huge-ids",
                "id-zero",
                "unknown-fields",
                "split-gzip",
                "zero-padded",
            ]
        ),
        ("two-profiles", [], {"b": "14", "c": "6"}, "20"),
        ("negative", [], {"a": "7", "b": "-3"}, "10"),
        ("above-2-53", [], {"a": "9007199254740993"}, "9007199254740993"),
        ("invalid-utf8", [], {r"a\xff\xfe\x00z": "7"}, "7"),
        ("empty-stack", [], {"m": "3"}, "10"),
        ("no-samples", [], {}, "0"),
        ("odd-names", [], {"foo::bar": "10", "(::MyS)(n::Int)": "1"}, "11"),
        ("method-name", ["-prune_from=Run"], {"main.(*T).Run": "10"}, "10"),
    ],
)
def test_figures(name, options, flat, total):
    path = shared_profile(f"corner/{name}.pb")
    assert flat_rows(*options, path) == flat
    assert total_of(pprof("-top", *options, path).stdout) == total


@pytest.mark.parametrize(
    "name, status, message",
    [
        ("bad-drop-frames", 0, '"a("'),
        ("no-samples", 0, "no samples"),
        ("overflow", 1, "overflow:"),
        ("empty-file", 1, "empty-file.pb: it is empty"),
        ("cut-trailer", 1, "cut-trailer.pb: its gzip"),
        ("gzipped-twice", 1, "gzipped-twice.pb: it is gzipped twice"),
    ],
)
def test_messages(name, status, message):
    assert message in pprof("-top", shared_profile(f"corner/{name}.pb"), status=status).stderr


def test_a_quoted_label_is_drawn_as_text():
    tool("dot")
    picture = xml.fromstring(pprof("-svg", shared_profile("corner/quoted-label.pb")).stdout)
    assert any('a"{b' in text for text in picture.itertext())


@pytest.mark.parametrize(
    "name",
    [
        "text-speedscope-crlf.folded",
        "text-speedscope-recursion.folded",
        "text-speedscope-vertx.folded",
    ],
)
def test_folded_stacks(name):
    path = shared_profile(f"real/{name}")
    total = sum(int(line.split()[-1]) for line in path.read_text().splitlines())
    assert total_of(pprof("-top", path).stdout) == str(total)


@pytest.mark.parametrize(
    "name, event, function",
    [
        ("text-speedscope-header.perf-script", "cpu-clock:", "beta"),
        ("text-speedscope-rust.perf-script", "task-clock:", "std::rt::lang_start"),
    ],
)
def test_perf_script(name, event, function):
    path = shared_profile(f"real/{name}")
    periods = [int(period) for period in re.findall(rf"(\d+) {event}", path.read_text())]
    assert total_of(pprof("-top", "-sample_index=samples", path).stdout) == str(len(periods))
    report = pprof("-top", "-unit=ns", path).stdout
    assert total_of(report) == f"{sum(periods)}ns" and f"  {function}" in report


def test_a_goroutine_dump_counts_as_the_profile_does():
    path = shared_profile("real/text-go126-svc-a-goroutine.debug2.txt")
    assert total_of(pprof("-top", path).stdout) == str(path.read_text().count("]:\n"))
    assert flat_rows("-tagfocus=state=chan receive", path) == {"main.main.func2.1": "8"}


def test_go_text_names_the_code_below_the_runtime_as_the_proto_does():
    def stacks(name):
        found = folded("-sample_index=alloc_space", "-focus=fill", shared_profile(f"real/{name}"))
        return {
            tuple(frame for frame in stack if frame != "runtime.goexit"): value
            for stack, value in found.items()
        }

    from_text = stacks("go126-elide-heap.debug1.txt")
    assert from_text == stacks("go126-elide-heap.pb.gz")
    assert len(from_text) >= 4 and {stack[-1] for stack in from_text} == {"main.fill"}
