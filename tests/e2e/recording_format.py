"""A second implementation of docs/recording-format.md, written from that page."""

import struct
import zlib

import zstandard

HEADER = struct.Struct("<8sIIQIII")
MAGIC = b"\x89DWELL\r\n"
STRING, INFO, MODULE, FUNCTION, LOCATION, STACKS, THREAD, NOTICE, END = range(1, 10)
LABELS, EVENT_TYPES = 10, 11
CPU_SAMPLES, HEAP_EVENTS, TRACE = 16, 17, 18
SAMPLES, TAGS = 20, 21
PIECE, GAP, KIND, OUTLINE = 13, 19, 22, 23
OUTLINE_MAGIC = 0x184D2A50
TRACE_FIELDS = [
    "order",
    "mark",
    "reference",
    "request",
    "number",
    "text",
    "depth",
    "thread",
    "stack",
    "later",
]


def varints(*numbers):
    out = bytearray()
    for number in numbers:
        number %= 1 << 64
        while number >= 0x80:
            out.append(number & 0x7F | 0x80)
            number >>= 7
        out.append(number)
    return bytes(out)


def sized(body):
    return varints(len(body)) + body


def pack_records(records):
    return b"".join(varints(kind) + sized(body) for kind, body in records)


def outline_frame(records, sequence, recording_id):
    body = pack_records(records)
    checksum = zlib.crc32(struct.pack("<IQ", sequence, recording_id) + body)
    head = struct.pack("<II", OUTLINE_MAGIC, len(body) + 8)
    return head + body + struct.pack("<II", len(body), checksum)


def pack_chunk(records, sequence=0, version=1, recording_id=7, payload_size=None, outline=None):
    payload = pack_records(records)
    stored = zstandard.compress(payload)
    if outline:
        stored += outline_frame(outline, sequence, recording_id)
    return (
        pack_header(stored, payload_size or len(payload), sequence, version, recording_id) + stored
    )


def pack_header(stored, payload_size, sequence, version=1, recording_id=7):
    header = HEADER.pack(
        MAGIC, version, sequence, recording_id, len(stored), payload_size, zlib.crc32(stored)
    )
    return header + struct.pack("<I", zlib.crc32(header))


def split_chunks(data):
    chunks = []
    while data:
        size = HEADER.size + 4 + HEADER.unpack_from(data)[4]
        chunks.append(data[:size])
        data = data[size:]
    return chunks


def take_varint(data, at):
    number = shift = 0
    while data[at] & 0x80:
        number |= (data[at] & 0x7F) << shift
        shift += 7
        at += 1
    return number | data[at] << shift, at + 1


def all_varints(data):
    numbers, at = [], 0
    while at < len(data):
        number, at = take_varint(data, at)
        numbers.append(number)
    return numbers


def unpack_chunk(chunk):
    magic, version, _, _, _, payload_size, checksum = HEADER.unpack_from(chunk)
    stored = chunk[HEADER.size + 4 :]
    assert (magic, version, checksum) == (MAGIC, 1, zlib.crc32(stored))
    assert struct.unpack_from("<I", chunk, HEADER.size)[0] == zlib.crc32(chunk[: HEADER.size])
    payload = zstandard.decompress(stored)
    assert len(payload) == payload_size
    return unpack_records(payload)


def unpack_outline(chunk):
    """Its records, or None."""
    _, _, sequence, recording_id, stored_size, _, _ = HEADER.unpack_from(chunk)
    (size,) = struct.unpack("<I", chunk[-8:-4])
    if size + 16 > stored_size or struct.unpack("<I", chunk[-size - 16 :][:4])[0] != OUTLINE_MAGIC:
        return None
    records = unpack_records(chunk[-size - 8 : -8])
    assert chunk.endswith(outline_frame(records, sequence, recording_id))
    return records


def unpack_records(payload):
    records, at = [], 0
    while at < len(payload):
        kind, at = take_varint(payload, at)
        size, at = take_varint(payload, at)
        records.append((kind, payload[at : at + size]))
        at += size
    return records


def chunk_of_work(name, periods, second, extra_fields=()):
    """The records of a second in which `main` calls the function for this many milliseconds."""
    event = varints(2 * second * 10**9, 1, 2, periods, 0, *extra_fields)
    return [
        (STRING, b"main"),
        (STRING, name.encode()),
        (INFO, varints(10**18, second * 10**9, (second + 1) * 10**9, 0, 0)),
        (FUNCTION, varints(1, 0, 0)),
        (FUNCTION, varints(2, 0, 0)),
        (LOCATION, varints(0, 16, 1, 1, 0)),
        (LOCATION, varints(0, 32, 1, 2, 0)),
        (STACKS, varints(2, 0, 1, 1, 2)),
        (THREAD, varints(100, 101, 0, 0, 0)),
        (CPU_SAMPLES, varints(1, second, 1, 5 + len(extra_fields), 10**6, 0) + sized(event)),
    ]


# A whole recording, to stand where another is about to be written.
EARLIER = pack_chunk([*chunk_of_work("earlier", 10, 0), (END, b"")])


def zigzag(number):
    number = (number + (1 << 63)) % (1 << 64) - (1 << 63)
    return 2 * number if number >= 0 else -2 * number - 1


def run_of_events(stream, events, types):
    """A TRACE record's last mark, start and columns. An event is a kind, a time and fields."""
    columns = [b"", b"", b""]
    base = dict.fromkeys(("time", "order", "mark", "request"), 0)
    for event in events:
        present = [name for name in TRACE_FIELDS if name in event]
        event_type = (event["kind"], 1, sum(1 << TRACE_FIELDS.index(name) for name in present))
        columns[0] += varints(types.setdefault(event_type, len(types) + 1))
        for name in ("time", *present):
            value = event[name]
            if name in base:
                value, base[name] = zigzag(value - base[name]), value
            elif name == "reference":
                value = zigzag(value - (stream << 36 | base["mark"] % (1 << 36)))
            columns[1 if name == "time" else 2] += varints(value)
    return varints(base["mark"] % (1 << 63), 0, 0, 0) + b"".join(map(sized, columns))


def chunk_of_events(runs):
    """The records for runs of (stream, first sequence number, events). Each is named "name"."""
    types = {}
    traces = [
        (TRACE, varints(stream, first, len(events), thread) + run_of_events(stream, events, types))
        for thread, (stream, first, events) in enumerate(runs, 1)
    ]
    return [
        (STRING, b"name"),
        *((THREAD, varints(100, stream, 0, 0, 0)) for stream, _, _ in runs),
        (EVENT_TYPES, varints(len(types), *(number for kind in types for number in kind))),
        *traces,
    ]
