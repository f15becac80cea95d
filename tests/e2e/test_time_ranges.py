"""A range of time is read from the chunks' outlines where it can be, with the same result."""

import itertools

import pytest

import recording_format as spec
import support
from support import LINKED, ROOT, SANITIZED, run

OUTLINED = (ROOT / "tests/released/format-1/outlined.dwell").read_bytes()
CHUNKS = spec.split_chunks(OUTLINED)
UNFINISHED = max(i for i, c in enumerate(CHUNKS) if (spec.END, b"") not in spec.unpack_chunk(c)) + 1
REPEATED = spec.KIND, spec.PIECE, spec.GAP, spec.END
WITH_A_BLOCK = {0, 1, *range(5, 15)}  # what happened, in a heap event


def repacked(chunk, keeps_outline, new_id=None):
    _, _, sequence, recording_id, *_ = spec.HEADER.unpack_from(chunk)
    return spec.pack_chunk(
        spec.unpack_chunk(chunk),
        sequence,
        recording_id=new_id or recording_id,
        outline=keeps_outline and spec.unpack_outline(chunk),
    )


def bodies(records, *kinds):
    return [body for kind, body in records if kind in kinds]


def period(records):
    return spec.all_varints(bodies(records, spec.INFO)[0])[1:3]


def report(source, *options):
    result = run(SANITIZED, "pprof", *options, source)
    return result.stdout, result.stderr


def events_of(body):
    """Of a stream of CPU samples or heap events, with their times made absolute."""
    numbers = spec.all_varints(body)
    count, width = numbers[2:4]
    fields = numbers[len(numbers) - count * width :]
    rows = [fields[at : at + width] for at in range(0, len(fields), width)]
    times = itertools.accumulate(row[0] >> 1 ^ -(row[0] & 1) for row in rows)
    return [(time, *row[1:]) for time, row in zip(times, rows)]


def test_the_recorder_writes_outlines_as_specified(build, path):
    program = build("long_running.c", *LINKED)
    support.record(path, program, options=["--heap=1"], input="keep 5\nserve 1\nfree 2\n")
    kinds = set()
    for chunk in spec.split_chunks(path.read_bytes()):
        records, outline = spec.unpack_chunk(chunk), spec.unpack_outline(chunk)
        assert [each for each in outline if each[0] in REPEATED] == [
            each for each in records if each[0] in REPEATED
        ]
        assert len(bodies(outline, spec.NOTICE)) == len(bodies(records, spec.NOTICE))
        assert period(outline) == period(records)
        kinds.add((*bodies(records, spec.KIND), bool(bodies(records, spec.TRACE))))
        cpu, heap = (
            [event for body in bodies(records, kind) for event in events_of(body)]
            for kind in (spec.CPU_SAMPLES, spec.HEAP_EVENTS)
        )
        begin, end = period(records)
        times = [begin, end, *(event[0] for event in cpu + heap)]
        before, after, modules, mask, _, *programs = spec.all_varints(
            bodies(outline, spec.OUTLINE)[0]
        )
        assert (begin - before, end + after) == (min(times), max(times))
        assert modules == len(bodies(records, spec.MODULE))
        assert mask == sum({1 << event[1] for event in heap})
        assert sum(programs[1::2]) == sum(event[1] in WITH_A_BLOCK for event in heap)
    assert kinds == {(b"\0", False), (b"\1", True)}


def write_shape(shape, keeps_outlines, source):
    chunks = [repacked(chunk, keeps_outlines) for chunk in CHUNKS]
    again = [repacked(chunk, keeps_outlines, new_id=9) for chunk in CHUNKS]
    if shape != "folder":
        parts = {
            "whole": chunks,
            "unfinished": chunks[:UNFINISHED],
            "with a hole": chunks[:2] + chunks[3:],
            "joined": chunks + again,
        }
        source.write_bytes(b"".join(parts[shape]))
        return
    source.mkdir(exist_ok=True)
    starts = [i for i, chunk in enumerate(CHUNKS) if bodies(spec.unpack_chunk(chunk), spec.PIECE)]
    for start, end in list(zip(starts, [*starts[1:], None]))[1:]:
        (source / f"{start}.dwell").write_bytes(b"".join(chunks[start:end]))


@pytest.mark.parametrize("shape", ["whole", "unfinished", "with a hole", "joined", "folder"])
def test_outlines_change_no_result(shape, path):
    asked = [
        ("-top", "-to=100ms"),
        ("-traces", "-from=650ms", "-to=850ms"),
        ("-top", "-from=1h"),
        ("-comments", "-to=1ms"),
        ("-traces", "-inuse_space", "-from=500ms", "-to=900ms"),
        ("-top", "-alloc_objects", "-to=100ms"),
        ("-top", "-to=300ms", "-at=1s"),
        ("-top", "-from=300ms", "-to=600ms", "-at=peak"),
    ]
    results = []
    for keeps_outlines in True, False:
        write_shape(shape, keeps_outlines, path)
        results.append([report(path, *options) for options in asked])
    assert results[0] == results[1]


def with_payload_damaged(chunk):
    at = spec.HEADER.size + 20
    return chunk[:at] + bytes([chunk[at] ^ 1]) + chunk[at + 1 :]


def test_a_payload_outside_the_range_is_not_looked_at(path):
    path.write_bytes(OUTLINED)
    expected = report(path, "-top", "-to=300ms")
    is_late = [period(spec.unpack_chunk(chunk))[0] > 500e6 for chunk in CHUNKS]
    assert sum(is_late) > 2
    path.write_bytes(
        b"".join(with_payload_damaged(c) if late else c for c, late in zip(CHUNKS, is_late))
    )
    assert report(path, "-top", "-to=300ms") == expected
    assert "its checksum is wrong" in report(path, "-top", "-from=600ms")[1]
    assert "its checksum is wrong" in report(path, "-top")[1]


@pytest.mark.parametrize("rest", [b"", repacked(CHUNKS[0], True, new_id=9)], ids=["end", "joined"])
def test_a_cut_outside_the_range_is_still_said(path, rest):
    path.write_bytes(b"".join(CHUNKS[: UNFINISHED + 1])[:-10] + rest)
    whole = report(path, "-top")[1]
    assert "damaged chunk" in whole and "incomplete" in whole
    assert report(path, "-top", "-to=300ms")[1] == whole


def test_the_outline_of_another_chunk_is_not_believed(path):
    first, second = (spec.chunk_of_work(name, 5, at) for at, name in enumerate(["one", "two"]))
    elsewhere = [(spec.INFO, spec.varints(0, 10**10, 10**10, 0, 0)), (spec.OUTLINE, bytes(5))]

    def second_is_read(outline_sequence):
        stored = spec.pack_chunk(second, 1)[spec.HEADER.size + 4 :]
        stored += spec.outline_frame(elsewhere, outline_sequence, 7)
        header = spec.pack_header(stored, len(spec.pack_records(second)), 1)
        path.write_bytes(spec.pack_chunk(first) + header + stored)
        return "two" in report(path, "-folded", "-to=2s")[0]

    assert not second_is_read(outline_sequence=1)
    assert second_is_read(outline_sequence=2)


@pytest.mark.parametrize("kind, duration", [(0, "2s"), (1, "1s"), (7, "1s")])
def test_only_chunks_of_samples_count_towards_the_duration(path, kind, duration):
    stated = [(spec.KIND, spec.varints(kind)), (spec.INFO, spec.varints(0, 0, 10**9, 0, 0))]
    path.write_bytes(spec.pack_chunk(spec.chunk_of_work("work", 5, 1)) + spec.pack_chunk(stated, 1))
    assert f"Duration: {duration}," in report(path, "-top")[0]
