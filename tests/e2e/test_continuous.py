"""A recording that is cut in pieces, and the flight recorder."""

import json
import signal

import pytest

from support import (
    DWELL,
    LINKED,
    SANITIZED,
    TIMEOUT,
    Service,
    check,
    flat_rows,
    read_json,
    run,
    wait_until,
)


@pytest.fixture
def service(build, spawn, tmp_path):
    def start(*options):
        program, folder = build("long_running.c", *LINKED), tmp_path / "pieces"
        command = DWELL, "record", "--cpu=off", "-o", folder, *options, "--", program
        return Service(spawn(*command), folder)

    return start


def kept_blocks(kind, *sources):
    return int(flat_rows(f"-{kind}_objects", *sources).get("keep_a_block", 0))


def test_each_piece_has_its_own_allocations_and_all_that_is_in_use(service):
    running = service("--period=100ms", "--heap=1")
    running.do("keep 50")
    quiet = running.await_cuts(3)
    running.await_cuts()
    running.do("free 20", "keep 5")
    running.await_cuts()
    running.end()
    pieces = running.pieces()
    assert (kept_blocks("alloc", quiet), kept_blocks("inuse", quiet)) == (0, 50)
    assert kept_blocks("inuse", pieces[-1]) == 35
    assert sum(kept_blocks("alloc", piece) for piece in pieces) == 55
    for sources in [running.folder], pieces[::-1]:
        assert (kept_blocks("alloc", *sources), kept_blocks("inuse", *sources)) == (55, 35)
    assert kept_blocks("inuse", "-at=peak", running.folder) == 50


def test_pieces_join_into_whole_requests_and_each_reads_alone(service):
    running = service("--period=100ms", "--trace=^main$", "--follow-calls=3")
    running.do("serve 450")
    running.await_cuts()
    running.do("serve 1")
    running.end()
    pieces = running.pieces()
    for sources in [running.folder], pieces[::-1]:
        slow, quick = read_json("requests", *sources)
        assert (slow["name"], quick["name"]) == ("slow", "quick")
        assert slow["timings"][0]["total_ns"] >= 450e6
        assert run(SANITIZED, "check", *sources).stderr == ""
    assert sum(check(piece)["events"] for piece in pieces) == check(running.folder)["events"]
    assert all(check(piece)["complete"] for piece in pieces)
    depths = [c["depth"] for p in pieces for c in read_json("calls", p) if c["function"] == "serve"]
    assert depths == [3, 3]
    assert "began in a piece that is not here" in run(SANITIZED, "events", pieces[-1]).stderr
    for format in "chrome", "speedscope":
        json.loads(run(SANITIZED, "export", "--format", format, pieces[-1]).stdout)
    assert "missing before" in run(SANITIZED, "check", pieces[0], pieces[-1]).stderr


def test_only_the_newest_are_kept_and_other_files_stay(service, tmp_path):
    (tmp_path / "pieces").mkdir()
    other = tmp_path / "pieces/mine.dwell"
    other.write_text("precious")
    running = service("--period=100ms", "--keep=3")
    running.do("serve 1")
    first = running.pieces()[0]
    running.await_cuts(5)
    running.end()
    assert len(running.pieces()) == 3 and not first.exists()
    assert other.read_text() == "precious"
    assert all(piece.stat().st_mode & 0o077 == 0 for piece in running.pieces())
    assert "mine.dwell is not a dwell" in run(SANITIZED, "check", running.folder, status=1).stderr


def test_the_folder_stays_within_its_size_when_a_period_would_not(service):
    running = service("--period=1h", "--keep-size=256k", "--on-full=wait")
    for _ in range(4):
        seen = set(running.pieces())
        running.do("noise 20000")
        wait_until(lambda: len(set(running.pieces()) - seen) > (not seen))
    errors = running.end()
    assert 0 < sum(piece.stat().st_size for piece in running.pieces()) <= 256 << 10, errors
    assert 0 < check(running.folder)["events"] < 80000


def test_room_is_made_for_a_last_piece_that_outgrows_its_share(service):
    for size in "1g", "256k":
        running = service("--period=1h", f"--keep-size={size}", "--on-full=wait")
        # The program ends at once, so that no later piece makes the room.
        running.process.communicate("noise 25000\n", timeout=TIMEOUT)
    assert 128 << 10 < sum(piece.stat().st_size for piece in running.pieces()) <= 256 << 10


def test_a_flight_recorder_writes_the_last_moments_on_a_signal(service):
    running = service("--last=1s")
    running.do("serve 1", "serve 1600", "serve 2")
    assert not running.pieces()
    running.process.send_signal(signal.SIGUSR2)
    wait_until(running.pieces)
    running.process.send_signal(signal.SIGUSR2)
    wait_until(lambda: len(running.pieces()) == 2)
    assert "on SIGUSR2: wrote the last" in running.end()
    for source in running.pieces()[0], running.folder:
        assert [request["id"] for request in read_json("requests", source)] == [3]
        assert check(source)["complete"]


def test_a_flight_recorder_writes_a_slow_request_whole(service):
    running = service("--last=10s", "--period=100ms", "--slow=400ms")
    running.do("serve 450")
    wait_until(running.pieces)
    running.end()
    (piece,) = running.pieces()
    (request,) = read_json("requests", piece)
    assert request["name"] == "slow" and request["timings"][0]["total_ns"] >= 450e6


def test_a_flight_recorder_writes_on_a_crash_and_not_on_success(service):
    running = service("--last=10s")
    running.do("serve 1")
    assert "no cause to write" in running.end() and not running.pieces()
    running = service("--last=10s")
    running.do("serve 1")
    print(f"raise {signal.SIGSEGV:d}", file=running.process.stdin)
    assert "the program failed" in running.end(128 + signal.SIGSEGV)
    assert [request["name"] for request in read_json("requests", running.folder)] == ["quick"]


@pytest.mark.parametrize(
    "options, message",
    [
        (["--slow=1s"], "--slow needs --last"),
        (["--last=1s", "--slow=2s"], "has to fit in --last"),
        (["--keep=3"], "are for the folder"),
        (["--period=10ms"], "at least 100ms"),
        (["--period=1s", "-o", "file"], "file is a file"),
    ],
)
def test_options_that_make_no_sense_run_nothing(tmp_path, options, message):
    (tmp_path / "file").write_text("precious")
    result = run(DWELL, "record", *options, "--", "echo", "ran", status=125, cwd=tmp_path)
    assert message in result.stderr and not result.stdout
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
