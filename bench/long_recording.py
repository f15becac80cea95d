"""Makes an hour's recording from a few real seconds, by repeating their chunks at later times."""

import importlib
import pathlib
import sys

from bench.measure import ROOT

sys.path.append(str(ROOT / "tests/e2e"))
spec = importlib.import_module("recording_format")

HOUR_NS = 3600 * 10**9

Records = list[tuple[int, bytes]]


def period_of(records: Records) -> list[int]:
    return list(spec.all_varints(dict(records)[spec.INFO])[1:3])


def shifted(records: Records, by_ns: int, by_samples: dict[int, int]) -> Records:
    """`by_samples` has, for each stream, how many more come before these."""
    result = []
    for kind, body in records:
        if kind == spec.INFO:
            numbers = spec.all_varints(body)
            numbers[1:3] = (time + by_ns for time in numbers[1:3])
            body = spec.varints(*numbers)
        elif kind in (spec.CPU_SAMPLES, spec.SAMPLES):
            numbers = spec.all_varints(body)
            stream, _, count, width = numbers[:4]
            numbers[1] += by_samples[stream]
            if count:  # the events follow their size, and only the first time is absolute
                events = numbers[-count * width :]
                events[0] = spec.zigzag((events[0] >> 1 ^ -(events[0] & 1)) + by_ns)
                tail = spec.sized(spec.varints(*events))
                body = spec.varints(*numbers[: -count * width - 1]) + tail
            else:
                body = spec.varints(*numbers)
        result.append((kind, body))
    return result


def stretch(short: pathlib.Path, long: pathlib.Path) -> None:
    """The recording must have samples and waits alone."""
    chunks = [
        (spec.unpack_chunk(chunk), spec.unpack_outline(chunk))
        for chunk in spec.split_chunks(short.read_bytes())
    ]
    first, *middle, last = chunks
    length_ns = period_of(middle[-1][0])[1] - period_of(middle[0][0])[0]
    counts: dict[int, int] = {}
    for records, _ in middle:
        for kind, body in records:
            if kind in (spec.CPU_SAMPLES, spec.SAMPLES):
                stream, _, count = spec.all_varints(body)[:3]
                counts[stream] = counts.get(stream, 0) + count
    rounds = HOUR_NS // length_ns
    order = [
        (0, first),
        *((n, chunk) for n in range(rounds) for chunk in middle),
        (rounds - 1, last),
    ]
    with long.open("wb") as file:
        for sequence, (number, chunk) in enumerate(order):
            before = {stream: count * number for stream, count in counts.items()}
            records, outline = (shifted(each, number * length_ns, before) for each in chunk)
            file.write(spec.pack_chunk(records, sequence, outline=outline))
