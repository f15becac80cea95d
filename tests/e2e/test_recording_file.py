"""The file: what the specification promises, and what damage does."""

import pytest
from hypothesis import given, strategies

import recording_format as spec
import support
from support import Stacks, folded, pprof, run, top_rows

NAMES = ["first", "second", "third"]
CHUNKS = [
    spec.pack_chunk(spec.chunk_of_work(name, 10 + i, i) + [(spec.END, b"")] * (i == 2), i)
    for i, name in enumerate(NAMES)
]
WHOLE = b"".join(CHUNKS)


def read(data, *options, **run_options):
    return pprof(
        "-folded", "-sample_index=samples", *options, "-", input=data, text=False, **run_options
    )


def leaves(result):
    return [stack[-1] for stack in Stacks.parse(result.stdout.decode())]


@pytest.fixture(scope="module")
def real_recording(build, public_folder):
    return support.record(
        public_folder / "real.dwell",
        "sh",
        "-c",
        f"{build('names.cpp')}; {build('threads.c')}; {build('split.c')}",
    ).path


def test_a_file_written_from_the_specification_reads():
    result = read(WHOLE)
    assert result.stdout == b"main;first 10\nmain;second 11\nmain;third 12\n"
    assert result.stderr == b""


def test_every_chunk_of_a_real_recording_stands_alone(real_recording):
    chunks = spec.split_chunks(real_recording.read_bytes())
    assert len(chunks) > 2
    assert [spec.unpack_chunk(chunk)[-1][0] == spec.END for chunk in chunks] == [
        chunk is chunks[-1] for chunk in chunks
    ]
    pieces = sum((Stacks.parse(read(chunk).stdout.decode()) for chunk in chunks), Stacks())
    assert pieces == folded("-sample_index=samples", real_recording)


def test_unknown_records_and_fields_are_skipped():
    records = [
        (kind, body + b"\x05\x06" * (kind != spec.STRING))
        for kind, body in spec.chunk_of_work("work", 5, 0, extra_fields=(9, 1000))
    ]
    result = read(spec.pack_chunk([(900, b"new"), *records, (15, b""), (spec.END, b"")]))
    assert (result.stdout, result.stderr) == (b"main;work 5\n", b"")


def test_a_later_version_is_refused_by_name():
    assert b"format version is 2" in read(spec.pack_chunk([], version=2), status=1).stderr


@given(strategies.integers(len(CHUNKS[0]), len(WHOLE) - 1))
def test_a_cut_file_yields_its_intact_chunks(length):
    result = read(WHOLE[:length])
    assert leaves(result) == NAMES[: 1 + (length >= len(CHUNKS[0] + CHUNKS[1]))]
    assert b"incomplete" in result.stderr


@given(strategies.integers(0, len(WHOLE) - 1), strategies.integers(1, 255))
def test_a_damaged_byte_costs_its_chunk_and_no_other(position, change):
    damaged = bytearray(WHOLE)
    damaged[position] ^= change
    lost = (position >= len(CHUNKS[0])) + (position >= len(CHUNKS[0] + CHUNKS[1]))
    result = read(bytes(damaged))
    assert leaves(result) == NAMES[:lost] + NAMES[lost + 1 :]
    assert b"damaged chunk" in result.stderr


def test_missing_and_repeated_chunks_are_said():
    assert b"1 chunk(s) missing" in read(CHUNKS[0] + CHUNKS[2]).stderr
    repeated = read(WHOLE + WHOLE)
    assert repeated.stdout == read(WHOLE).stdout and b"repeated" in repeated.stderr


@given(strategies.data())
def test_nonsense_under_a_good_checksum_is_survived(data):
    records = spec.chunk_of_work("work", 5, 0)
    index = data.draw(strategies.integers(2, len(records) - 1))
    body = bytearray(records[index][1])
    at = data.draw(strategies.integers(0, len(body) - 1))
    body[at : at + 1] = spec.varints(
        data.draw(strategies.sampled_from([0, 3, 2**31, 2**63, -1]))
    )
    records[index] = (records[index][0], bytes(body))
    result = read(spec.pack_chunk(records), status=None)
    assert result.returncode == 0 or b"no intact chunk" in result.stderr


@pytest.mark.parametrize(
    "content, message",
    [
        (WHOLE[:30], "no intact chunk"),
        (spec.pack_chunk([], payload_size=2**31), "limit of 256 MiB"),
    ],
)
def test_a_file_with_nothing_to_read_is_an_error(tmp_path, content, message):
    (tmp_path / "bad.dwell").write_bytes(content)
    result = pprof("-top", tmp_path / "bad.dwell", status=1)
    assert message in result.stderr and "bad.dwell" in result.stderr and result.stdout == ""


def test_samples_keep_their_time():
    assert leaves(read(WHOLE, "-from=1s", "-to", "2s")) == ["second"]


@pytest.mark.parametrize("options", [[], ["-cum", "-lines"], ["-sample_index=samples"]])
def test_pprof_reads_the_same_figures(real_recording, reference_pprof, tmp_path, options):
    pprof("-proto", "-output", tmp_path / "cpu.pb.gz", real_recording)
    ours = run(support.SANITIZED, "top", *options, real_recording).stdout
    assert ours == run(reference_pprof, "-top", *options, tmp_path / "cpu.pb.gz").stdout
    assert any(name.startswith("geometry::inlined_helper") for name in top_rows(ours))
