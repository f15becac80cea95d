"""A second implementation of docs/recording-format.md, written from that page."""

import struct
import zlib

import zstandard

HEADER = struct.Struct("<8sIIQIII")
MAGIC = b"\x89DWELL\r\n"
STRING, INFO, MODULE, FUNCTION, LOCATION, STACKS, THREAD, NOTICE, END = range(1, 10)
CPU_SAMPLES, HEAP_EVENTS = 16, 17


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


def pack_chunk(records, sequence=0, version=1, recording_id=7, payload_size=None):
    payload = b"".join(varints(kind) + sized(body) for kind, body in records)
    stored = zstandard.compress(payload)
    header = HEADER.pack(
        MAGIC,
        version,
        sequence,
        recording_id,
        len(stored),
        payload_size or len(payload),
        zlib.crc32(stored),
    )
    return header + struct.pack("<I", zlib.crc32(header)) + stored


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


def unpack_chunk(chunk):
    magic, version, _, _, _, payload_size, checksum = HEADER.unpack_from(chunk)
    stored = chunk[HEADER.size + 4 :]
    assert (magic, version, checksum) == (MAGIC, 1, zlib.crc32(stored))
    assert struct.unpack_from("<I", chunk, HEADER.size)[0] == zlib.crc32(chunk[: HEADER.size])
    payload = zstandard.decompress(stored)
    assert len(payload) == payload_size
    records, at = [], 0
    while at < len(payload):
        kind, at = take_varint(payload, at)
        size, at = take_varint(payload, at)
        records.append((kind, payload[at : at + size]))
        at += size
    return records


def chunk_of_work(name, periods, second, extra_fields=()):
    """The records of a second in which `main` calls the function for this many milliseconds."""
    event = varints(2 * second * 10**9, 1, 2, periods, *extra_fields)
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
        (CPU_SAMPLES, varints(1, second, 1, 4 + len(extra_fields), 10**6, 0) + sized(event)),
    ]
