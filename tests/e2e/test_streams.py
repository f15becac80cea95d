"""Kinds of sample that this release does not take reach every reader by their names."""

import pytest

import recording_format as spec
from receivers import Receiver, datadog_parts
from support import SANITIZED, flat_rows, pprof, run


def with_stalls(name="stall", unit="nanoseconds", second=0, tags=2):
    """A second of work, and 5 ms and 2 ms of stalls, of which the first has tags."""
    events = spec.varints(2 * second * 10**9, 1, 2, 5, 0, tags, 0, 1, 1, 2, 0, 0)
    words = spec.sized(name.encode()) + spec.sized(unit.encode())
    return [
        *spec.chunk_of_work("work", 10, second),
        *((spec.STRING, word) for word in (b"stall", b"disk", b"size", b"bytes")),
        (spec.TAGS, spec.varints(2, 0, 3, 4, 0, 0, 1, 5, 0, 6, spec.zigzag(4096))),
        (spec.SAMPLES, spec.varints(3, 0, 2, 6, 10**6, 0) + words + spec.sized(events)),
    ]


def recording(*chunks):
    ended = [*chunks[:-1], [*chunks[-1], (spec.END, b"")]]
    return b"".join(spec.pack_chunk(records, number) for number, records in enumerate(ended))


def test_reports(saved):
    path = saved(recording(with_stalls(), with_stalls(second=1)))
    assert "\nsamples/count cpu/nanoseconds[dflt] stall/nanoseconds\n" in pprof("-raw", path).stdout
    assert flat_rows(path) == {"work": "20ms"}
    assert flat_rows("-sample_index=stall", path) == {"work": "10ms", "main": "4ms"}
    assert flat_rows("-sample_index=stall", "-from=1s", path) == {"work": "5ms", "main": "2ms"}
    for wanted in "stall=disk", "size=4kb":
        rows = flat_rows("-sample_index=stall", f"-tagfocus={wanted}", path)
        assert rows == {"work": "10ms"}


def test_uploads(saved, reference_pprof):
    path, receiver = saved(recording(with_stalls())), Receiver()
    receiver.greatest_age = float("inf")  # the recording is of 2001
    try:
        for back_end in "datadog", "pyroscope":
            run(SANITIZED, "export", "--format", back_end, "--url", receiver.url, path)
    finally:
        receiver.close()
    to_datadog, *to_pyroscope = receiver.posts
    _, files = datadog_parts(to_datadog)
    assert [post.body for post in to_pyroscope] == [files["cpu.pprof"], files["stall.pprof"]]
    raw = run(reference_pprof, "-raw", saved(files["stall.pprof"])).stdout
    assert "PeriodType: stall nanoseconds\nPeriod: 1000000\n" in raw
    assert "\nstall/nanoseconds" in raw and "stall:[disk]" in raw and "size:" not in raw


@pytest.mark.parametrize(
    "chunks, message",
    [
        ([with_stalls(), with_stalls(unit="count")], "`stall` both in nanoseconds and in count"),
        ([with_stalls(name="samples")], "two kinds of sample named `samples`"),
        ([with_stalls(name=f"kind_{n}") for n in range(32)], "than the limit of 32"),
        ([with_stalls(name="cpu")], "malformed"),
        ([with_stalls(name="a/b")], "malformed"),
        ([with_stalls(name="a" * 32)], "malformed"),
        ([with_stalls(tags=3)], "malformed"),
    ],
    ids=range(7),
)
def test_what_is_refused(saved, chunks, message):
    assert message in pprof("-top", saved(recording(*chunks)), status=1).stderr
