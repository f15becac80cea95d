"""Every text report, on every real profile, beside the pprof of Go 1.26."""

import re

import pytest

from support import PROFILES, SANITIZED, pprof, run, shared_profile

REAL = sorted(
    path.name for path in PROFILES.glob("real/*") if not re.match(r"text-|SOURCES", path.name)
) or ["any profile"]
REPORTS = ["-top", "-tree", "-peek=e", "-traces", "-tags", "-raw", "-comments", "-callgrind"]
OPTIONS = [
    "-top -cum -lines -showcolumns",
    "-top -addresses -noinlines -nodecount=20",
    "-text -files",
    "-top -mean -filefunctions",
    "-top -sample_index=0 -trim=false -drop_negative",
    "-top -tagroot=handler,bytes -tagleaf=tenant -unit=ms -divide_by=3",
    "-raw -noinlines",
    "-tree -focus=e -ignore=mall -hide=runtime -nodefraction=0.02 -edgefraction=0.01",
    r"-tree -show=r -show_from=main -prune_from=^runtime\.mallocgc$ -relative_percentages",
    "-tags -tagfocus=1kb: -tagignore=handler=json",
    "-traces -taghide=tenant -tagfocus=a,e",
    "-traces -tagshow=tenant -compact_labels -add_comment=hello",
    "-top -lines -trim_path=runtime:/usr/local -source_path=/work/wl",
]
VARIED = [
    "go126-svc-a-cpu.pb.gz",
    "go126-svc-a-heap.pb.gz",
    "go126-svc-a-mutex.pb.gz",
    "pprof-diffbase-cpu.pb.gz",
    "gperftools-cpu-symbolized.pb.gz",
    "gpprof-java.heap",
    "gpprof-cppbench.contention",
    "pyroscope-jfr-cpu.pb.gz",
]


def without_ties(report, options):
    """The order among equal rows, and so the running sum, is not fixed in the reference."""
    if "-callgrind" in options:
        report = re.sub(r"\(\d+\) ?", "", report)
    report = re.sub(r"(?m)^( *\S+ +\S+%) +\S+%( +\S+ +\S+%)", r"\1\2", report)
    return sorted(report.split("\n"))


def assert_same(reference, options, *sources):
    theirs = run(reference, *options, *sources, status=None, errors="backslashreplace")
    ours = pprof(*options, *sources, status=min(theirs.returncode, 1)).stdout
    assert without_ties(ours, options) == without_ties(theirs.stdout, options), options


def as_the_reference_reads_it(name, tmp_path):
    """Takes out of a profile what dwell treats differently on purpose."""
    path = shared_profile(f"real/{name}")
    if "debug1" in name:  # dwell uses the names in the comments
        lines = path.read_text().splitlines(keepends=True)
        path = tmp_path / name
        path.write_text("".join(line for line in lines if not line.startswith("#")))
    return path


@pytest.mark.parametrize("name", REAL)
def test_reports(reference_pprof, tmp_path, name):
    path = as_the_reference_reads_it(name, tmp_path)
    if name == "pyroscope-invalid_utf8.pb.gz":  # dwell escapes the bytes of its one odd name
        assert r"1ns   100%  \x00\x01" in pprof("-top", path).stdout
        return assert_same(reference_pprof, ["-tree", r"-hide=\x01", "-compact_labels"], path)
    for report in REPORTS:
        assert_same(reference_pprof, [report], path)


@pytest.mark.parametrize("options", OPTIONS)
def test_options(reference_pprof, options):
    for name in VARIED:
        assert_same(reference_pprof, options.split(), shared_profile(f"real/{name}"))


@pytest.mark.parametrize(
    "options, names",
    [
        ([], ["parca-many-1.pb.gz", "parca-many-2.pb.gz", "parca-many-3.pb.gz"]),
        ([], ["go126-compile-http-cpu.pb.gz", "go126-compile-template-cpu.pb.gz"]),
        (["-base"], ["go126-svc-a-early-heap.pb.gz", "go126-svc-a-heap.pb.gz"]),
        (["-diff_base"], ["ddtrace-heap.before.pprof", "ddtrace-heap.after.pprof"]),
        (
            ["-normalize", "-diff_base"],
            ["go126-compile-template-cpu.pb.gz", "go126-compile-http-cpu.pb.gz"],
        ),
    ],
)
def test_merges_and_differences(reference_pprof, options, names):
    for report in "-top", "-raw", "-tags":
        assert_same(
            reference_pprof, [report, *options], *(shared_profile(f"real/{name}") for name in names)
        )


@pytest.mark.parametrize("report", ["-proto", "-topproto"])
@pytest.mark.parametrize("name", VARIED)
def test_the_reference_reads_our_profiles_as_its_own(reference_pprof, tmp_path, name, report):
    def reread(*tool):
        run(*tool, report, "-output", tmp_path / "out", shared_profile(f"real/{name}"))
        return run(reference_pprof, "-top", "-lines", tmp_path / "out").stdout

    assert without_ties(reread(SANITIZED, "pprof"), []) == without_ties(reread(reference_pprof), [])


@pytest.mark.parametrize("options", [[], ["-call_tree", "-nodecount=0", "-nodefraction=0.03"]])
@pytest.mark.parametrize("name", VARIED[:3])
def test_graphs_have_the_same_nodes_and_edges(reference_pprof, name, options):
    def parts(*tool):
        graph = run(*tool, "-dot", *options, shared_profile(f"real/{name}")).stdout
        return sorted(re.findall(r'(?m)^N\d+ (?:-> N\d+ )?\[.* tooltip="([^"]*)"', graph))

    assert parts(SANITIZED, "pprof") == parts(reference_pprof) != []
