"""A continuous recording outlives a time in which nothing can be written.

A limit on the size of the recorder's files stands in for the full disk, as it needs no privilege.
"""

import re
import resource
import shutil
import signal

import pytest

import recording_format as spec
from support import (
    DWELL,
    LINKED,
    SANITIZED,
    Service,
    check,
    events,
    flat_rows,
    pprof,
    read_json,
    run,
    wait_until,
)

GAP = re.compile(r"a gap from .* \(File too large\).* (\d+) heap samples and (\d+) events")


class CrampedService(Service):
    def leave_room(self, size=resource.RLIM_INFINITY):
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def await_saying(self, words):
        return next(line for line in self.process.stderr if words in line)

    def fill_disk(self, room=1):
        self.leave_room(room)
        self.await_saying("cannot write")

    def let_time_pass(self):
        self.do("serve 500")


@pytest.fixture
def service(build, spawn, tmp_path):
    def start(*options):
        program, folder = build("long_running.c", *LINKED), tmp_path / "pieces"
        command = DWELL, "record", "--cpu=off", "-o", folder, *options, "--", program
        running = CrampedService(spawn(*command), folder)
        running.do("serve 1")
        return running

    return start


def kept_blocks(kind, source):
    return int(flat_rows(f"-{kind}_objects", source).get("keep_a_block", 0))


def notes(source):
    return sum(event["kind"] == "note" for event in events(source))


def test_the_gap_is_counted_and_the_recording_goes_on(service):
    running = service("--period=100ms", "--heap=1", "--trace=^main$", "--follow-calls=2")
    running.do("keep 50", "noise 7")
    running.await_cuts(3)
    running.fill_disk()
    running.do("keep 30", "free 60", "noise 100")
    running.let_time_pass()
    running.leave_room()
    said = GAP.search(running.await_saying("a gap from"))
    after = running.await_cuts()
    running.do("keep 5", "noise 11", "serve 2")
    running.end()

    folder = running.folder
    for reader in ["top"], ["check"], ["events"], ["calls"], ["requests"], ["metrics"]:
        errors = run(SANITIZED, *reader, folder).stderr
        assert said[0] in errors and not re.search("damaged|missing|incomplete", errors)
    assert said[0] in pprof("-top", "-from=1h", folder).stderr  # from an outline
    assert int(said[1]) >= 30 and kept_blocks("alloc", folder) == 55
    assert kept_blocks("inuse", folder) == 25 and kept_blocks("inuse", after) >= 20
    found = check(folder)
    assert (found["lost"], found["faults"], found["complete"]) == (int(said[2]), 0, False)
    listed = events(folder)
    assert [event["count"] for event in listed if event["kind"] == "lost"] == [found["lost"]]
    assert found["events"] + found["lost"] == listed[-1]["seq"] + 1
    assert notes(folder) == 18
    assert [request["name"] for request in read_json("requests", folder)] == ["quick", "quick"]
    assert all(piece.stat().st_size for piece in running.pieces())


def test_a_gap_ends_with_its_cause_however_long_the_period(service):
    running = service("--period=1h")
    running.fill_disk()
    running.leave_room()
    running.await_saying("a gap from")
    running.do("noise 3")
    running.end()
    assert notes(running.folder) == 3


def test_a_chunk_that_half_fits_leaves_no_damage(service):
    running = service("--period=1h")
    (piece,) = running.pieces()
    running.leave_room(8000)
    running.do("noise 5000")
    running.await_saying("cannot write")
    said = GAP.search(running.end())
    assert all(map(spec.unpack_chunk, spec.split_chunks(piece.read_bytes())))
    errors = pprof("-top", running.folder).stderr
    assert said[0] in errors and "damaged" not in errors
    assert int(said[2]) >= 5000 - notes(running.folder) > 0


def test_a_gap_at_the_end_is_said_even_if_it_cannot_be_noted(service):
    running = service("--period=100ms")
    running.fill_disk()
    running.do("noise 100")
    assert int(GAP.search(running.end())[2]) >= 100


def test_a_folder_that_was_deleted_is_made_again(service):
    running = service("--period=100ms")
    running.fill_disk()
    shutil.rmtree(running.folder, ignore_errors=True)
    running.leave_room()
    running.await_saying("a gap from")
    running.do("noise 3")
    running.end()
    assert notes(running.folder) == 3


def test_a_flight_recorder_holds_an_incident_until_there_is_room(service):
    running = service("--last=3s", "--period=100ms")
    running.leave_room(1)
    running.do("noise 9")
    running.process.send_signal(signal.SIGUSR2)
    running.await_saying("cannot write")
    running.do("serve 3300")
    assert not list(running.folder.iterdir())
    running.leave_room()
    wait_until(running.pieces)
    assert "a gap" not in running.end()
    assert notes(running.folder) == 9 and check(running.folder)["complete"]


def test_a_flight_recorder_counts_what_it_could_not_hold(service):
    running = service("--last=1h", "--period=100ms", "--keep-size=64k", "--on-full=wait")
    running.leave_room(1)
    running.process.send_signal(signal.SIGUSR2)
    running.await_saying("cannot write")
    running.do("noise 30000")
    running.let_time_pass()
    running.leave_room()
    said = GAP.search(running.await_saying("a gap from"))
    running.end()
    assert said[0] in run(SANITIZED, "check", running.folder).stderr
    assert int(said[2]) >= 30000 - notes(running.folder) > 0
