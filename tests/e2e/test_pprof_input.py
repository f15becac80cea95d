"""Text as people save it, and damaged input."""

import gzip
import struct

import pytest
from hypothesis import given, strategies as st

from profile_maker import make_profile, message
from support import Stacks, folded, pprof

MAPS = "\nMAPPED_LIBRARIES:\n00400000-00500000 r-xp 00000000 08:01 12 /opt/my app\n"
TEXTS = {
    "folded": ("main;a b 3\nmain;c 4\n", "main;a b 3\nmain;c 4"),
    "heap": (
        "heap profile: 1: 64 [1: 64] @ heapprofile\n1: 64 [1: 64] @ 0x400100\n" + MAPS,
        "[my app] 64",
    ),
    "jemalloc": (
        "heap_v2/1\n  t*: 2: 32 [0: 0]\n@ 0x400100\n  t*: 2: 32 [0: 0]\n  t0: 2: 32 [0: 0]\n"
        + MAPS,
        "[my app] 32",
    ),
    "count": (
        "goroutine profile: total 2\n2 @ 0x11 0x21 0x31\n#\t0x20\tmain.f+0x1\t/a b.go:3\n",
        "runtime.goexit;main.f 2",
    ),
    "contention": (
        "--- mutex:\ncycles/second=1000000000\nsampling period=2\n50 1 @ 0x21\n"
        "#\t0x20\tmain.lock+0x1\ta.go:3\n",
        "main.lock 100",
    ),
    "java": (
        "--- contentionz 1 ---\nformat = java\nresolution = microseconds\n 7 1 @ 0x3\n\n"
        " 0x3 a.B.wait (B.java:3)\n",
        "a.B.wait 7",
    ),
    "dump": (
        "panic: oops\n\ngoroutine 1 [running]:\nmain.(*T).f(0x1, {0x2})\n\t/a.go:3 +0x1\n"
        "main.main()\n\t/a.go:9 +0x2\nexit status 2\n",
        "main.main;main.(*T).f 1",
    ),
    "perf": (
        "my app 7/8 [001] 1.5: 250 cycles:u:\n\t10 f(int)+0x1 (/my app)\n\t20 main (/my app)\n",
        "main;f(int) 250",
    ),
}
FORMS = {
    "as is": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n \n" + text.replace("\n", " \n\n"),
    "no last newline": lambda text: text.rstrip(),
    "tabs as spaces": lambda text: text.expandtabs(),
    "gzipped": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(saved, name):
    text, expected = TEXTS[name]
    stacks = Stacks.parse(expected)
    for form, convert in FORMS.items():
        assert folded(saved(convert(text))) == stacks, form
    assert folded(saved(text + text)) == stacks + stacks


@pytest.mark.parametrize(
    "content, cause",
    [
        ("a;b 1\na;c 1,5\n", "line 2: expected a folded stack"),
        ("a;b 1\na;c\n", 'found "a;c"'),
        ("a 99999999999999999999\n", "below 2^63"),
        ("a 9000000000000000000\n" * 2, "overflow"),
        ("a;b 1\n".encode("utf-16"), "UTF-16"),
        ("Dear reader,\n", "unrecognized format"),
        ("heap profile: 1: 64 [1: 64] @ heapprofile\n1: 64 [1:\n", "line 2"),
        (struct.pack("<7Q", 0, 3, 0, 1000, 0, 1, 2**60), "cut short"),
        (make_profile(("a;b", 1))[:-1], "cut short"),
        (make_profile(("a", [1, 2])), "2 values"),
        (make_profile() + message((2, message((1, 9), (2, 1)))), "location 9, which is missing"),
        (make_profile() + message((13, 99)), "string 99"),
    ],
    ids=range(12),
)
def test_bad_input_names_the_file_and_the_cause(saved, content, cause):
    path = saved(content)
    result = pprof("-top", path, status=1)
    assert f"{path}: " in result.stderr and cause in result.stderr and result.stdout == ""


SEEDS = [text.encode() for text, _ in TEXTS.values()] + [
    make_profile(
        ("a;b+c", [1, 2], {"k": "v", "bytes": 8}),
        ("a;runtime.x", [-3, 4]),
        types=["n/count", "t/ms"],
        drop_frames="runtime.*",
    )
] * 6


@given(st.data())
@pytest.mark.parametrize("reports", [["-top", "-raw", "-list=."], ["-dot", "-flame", "-callgrind"]])
def test_mangled_input_never_crashes(saved, reports, data):
    content = bytearray(data.draw(st.sampled_from(SEEDS)))
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(content) - 1))
        content[at : at + data.draw(st.integers(0, 2))] = data.draw(st.binary(max_size=2))
    for report in reports:
        assert pprof(report, saved(bytes(content)), status=None).returncode in (0, 1)


def test_a_pattern_that_never_ends_is_given_up_on(saved):
    result = pprof("-top", saved(make_profile(("a" * 60 + "b", 1), drop_frames="(a|aa)+")))
    assert "takes too long" in result.stderr
