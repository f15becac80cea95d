"""Elision, merging and the properties that hold for any profile, on profiles made here."""

import gzip
import re

import pytest
from hypothesis import given, strategies as st

from profile_maker import make_profile
from support import Stacks, flat_rows, folded, pprof, run, top_rows

FRAMES = st.lists(st.sampled_from(["a", "b", "c", "d+a", "a+e+b", "é f"]), min_size=1, max_size=6)
LABELS = st.dictionaries(
    st.sampled_from(["user", "bytes"]), st.sampled_from(["x", "y\nz", 64, -1]), max_size=2
)
SAMPLES = st.lists(
    st.tuples(FRAMES.map(";".join), st.integers(1, 2**56), LABELS), min_size=1, max_size=12
)


@given(SAMPLES)
def test_writing_then_reading_is_the_identity(saved, samples):
    path = saved(make_profile(*samples, comments=["one\ntwo"]))
    rewritten = pprof("-proto", path, text=False).stdout
    assert pprof("-raw", saved(rewritten)).stdout == pprof("-raw", path).stdout
    assert pprof("-proto", saved(rewritten), text=False).stdout == rewritten
    assert folded(saved(pprof("-folded", path).stdout)) == folded(path)


@given(SAMPLES, st.sampled_from(["-functions", "-lines", "-noinlines"]))
def test_flat_sums_to_the_total_and_cum_counts_a_sample_once(saved, samples, granularity):
    path = saved(make_profile(*samples))
    rows = top_rows(pprof("-top", "-trim=false", granularity, path).stdout)
    assert sum(int(flat) for flat, _ in rows.values()) == sum(sample[1] for sample in samples)
    if granularity == "-functions":
        for name, (_, cum) in rows.items():
            assert int(cum) == sum(
                value
                for stack, value, _ in samples
                if name.split(" (")[0] in stack.replace("+", ";").split(";")
            )


@given(st.lists(SAMPLES, min_size=2, max_size=5), st.randoms(use_true_random=False))
def test_merging_is_free_of_order(saved, groups, random):
    profiles = [make_profile(*samples) for samples in groups]
    paths = [saved(profile) for profile in profiles]
    whole = saved(make_profile(*(sample for samples in groups for sample in samples)))
    for report in "-tree", "-tags":
        assert (
            pprof(report, *random.sample(paths, len(paths))).stdout == pprof(report, whole).stdout
        )
    for joined in b"".join(profiles), b"".join(map(gzip.compress, profiles)):
        assert folded(saved(joined)) == folded(whole)


@pytest.mark.parametrize(
    "stack, expected",
    [
        (
            "main;runtime.call32;user;runtime.new;internal/runtime/maps.grow",
            "main;runtime.call32;user",
        ),
        ("main;runtime.gopanic+user+runtime.new", "main;runtime.gopanic;user"),
        ("main;runtime.cgocall;c_code;runtime.cgocallback;user", None),
        ("runtime.goexit;runtime.kept;runtime.(*mheap).alloc", None),
        ("main;runtime.new;runtime.kept;runtime.grow", "main;runtime.new;runtime.kept"),
        ("main;helper+malloc+arena;sbrk", "main;helper"),
        ("main;runtime.cgocall;malloc(unsigned long);arena", "main"),
        ("malloc;main", None),
        ("main;pkg.(*malloc).Run;mallocate", None),
    ],
)
def test_elision(saved, stack, expected):
    path = saved(
        make_profile(
            (stack, 5),
            keep_frames=r"runtime\.kept",
            drop_frames=r"malloc|runtime\..*|internal/runtime/.*",
        )
    )
    whole = stack.replace("+", ";")
    assert pprof("-folded", path).stdout == f"{expected or whole} 5\n"
    assert pprof("-folded", "-runtime", path).stdout == f"{whole} 5\n"


def test_a_location_is_cut_only_where_it_is_the_leaf(saved):
    path = saved(
        make_profile(
            ("main;user+runtime.call", 1),
            ("main;user+runtime.call;callback", 2),
            drop_frames=r"runtime\..*",
        )
    )
    assert folded(path) == Stacks.parse("main;user 1\nmain;user;runtime.call;callback 2")


def test_merging_converts_units_and_keeps_the_common_types(saved):
    coarse = saved(make_profile(("a", [2, 1]), types=["delay/milliseconds", "events/count"]))
    fine = saved(make_profile(("a", 5), types=["delay/nanoseconds"]))
    assert flat_rows("-unit=ns", coarse, fine) == {"a": "2000005ns"}
    assert "only the sample types common" in pprof("-top", fine, coarse).stderr
    other = saved(make_profile(("a", 1)))
    assert f"{other}: incompatible sample types" in pprof("-top", fine, other, status=1).stderr


def test_a_sum_that_overflows_is_an_error(saved):
    path = saved(make_profile(("a", 2**62)))
    assert "overflow" in pprof("-top", path, path, status=1).stderr


def test_a_missing_source_is_an_error_and_replaces_no_output(saved, tmp_path):
    output = saved("earlier")
    result = pprof("-top", "-output", output, saved("a 1\n"), tmp_path / "absent", status=1)
    assert "absent: cannot open" in result.stderr and output.read_text() == "earlier"


@pytest.mark.parametrize(
    "options, message",
    [
        (["-top", "-tree"], "one report"),
        (["-top", "-cum", "-flat"], "conflicts with -cum"),
        (["-top", "-lines", "-files"], "conflicts"),
        (["-top", "-focus=("], "bad regular expression"),
        (["-top", "-normalize"], "needs -base"),
        (["-top", "-divide_by=0"], "above zero"),
        (["-top", "-base=a", "-diff_base=b"], "cannot both"),
        (["-eog"], "-eog: this option"),
        (["-top", "-symbolize=remote"], '"remote" is not supported'),
        (["-top", "-tools=x"], "-tools:"),
    ],
)
def test_misuse_is_refused_by_name(saved, options, message):
    assert message in pprof(*options, saved("a 1\n"), status=2).stderr


def test_every_option_of_the_reference_is_known(reference_pprof, saved):
    names = set(re.findall(r"(?m)^ +(-[a-z_]+)", run(reference_pprof, "-help", status=None).stderr))
    assert len(names) > 80
    path = saved("a 1\n")
    for name in sorted(names):
        # -output=1 writes a file.
        result = pprof("-top", f"{name}=1", path, status=None, cwd=path.parent)
        assert "unknown option" not in result.stderr
