"""No command loses a file, and what dwell writes is for its owner alone."""

import os
import resource
import shutil
import subprocess

import pytest

from recording_format import EARLIER, END, chunk_of_work, pack_chunk
from support import DWELL, SANITIZED, as_nobody, check, folded, run, wait_until

OLDEST = pack_chunk([*chunk_of_work("oldest", 10, 0), (END, b"")])


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)


def record(folder, *arguments, **options):
    return run(DWELL, "record", "--cpu=off", *arguments, cwd=folder, **options)


@pytest.fixture
def busy(spawn, tmp_path):
    """Starts a recorder that runs until its input ends."""

    def start(*options):
        recorder = spawn(DWELL, "record", "--cpu=off", *options, "cat", cwd=tmp_path)
        print("up", file=recorder.stdin, flush=True)
        assert recorder.stdout.readline() == "up\n"
        return recorder

    return start


def end(recorder):
    errors = recorder.communicate(timeout=60)[1]
    assert recorder.returncode == 0, errors


@pytest.mark.parametrize(
    "command",
    [
        "top -output x.dwell x.dwell",
        "top -output ./a a",
        "top -output hard a",
        "top -output soft a",
        "top -output a soft",
        "top -output b -base b a",
        "top -output b -diff_base b a",
        "top -output program program a",
        "top -output key -tls_key key a",
        "top -output pieces/1.dwell pieces",
        "top -output x.dwell a",
        "top -output a - <a",
        "top a >>a",
        "events x.dwell >>x.dwell",
        "metrics pieces >>pieces/1.dwell",
        "export --format speedscope -o x.dwell x.dwell",
        "export --format speedscope -o x.dwell - <x.dwell",
        "export --format speedscope -o x.dwell pieces/1.dwell x.dwell",
        "export --format speedscope -o pieces/1.dwell pieces",
        "fetch --secret-file key -o key 127.0.0.1:1",
        "fetch --secret-file key -d @a -o hard 127.0.0.1:1",
        "fetch --secret-file key --cacert b -o b 127.0.0.1:1",
    ],
)
def test_no_command_replaces_what_it_reads(tmp_path, command):
    put(tmp_path, {"a": b"a 1\n", "b": b"b 1\n", "key": b"secret\n"})
    put(tmp_path, {"x.dwell": EARLIER, "pieces/1.dwell": OLDEST})
    shutil.copy("/bin/true", tmp_path / "program")
    os.link(tmp_path / "a", tmp_path / "hard")
    os.symlink("a", tmp_path / "soft")
    before = contents(tmp_path)
    result = run("sh", "-c", f'"$0" {command}', SANITIZED, cwd=tmp_path, status=None)
    assert result.returncode in (1, 2) and "will not" in result.stderr
    assert contents(tmp_path) == before


def test_the_shell_replaces_nothing_that_it_reads(tmp_path):
    script = b"top >a\ntop > script\ntop >x.dwell\noutput=a\ntop\ntop >rows\n"
    files = {"a": b"work 1\n", "script": script, "x.dwell": EARLIER}
    put(tmp_path, files)
    with open(tmp_path / "script") as commands:
        result = run(SANITIZED, "pprof", "a", stdin=commands, cwd=tmp_path)
    assert result.stderr.count("will not replace") == 4
    after = contents(tmp_path)
    assert b"work" in after.pop("rows") and after == files


def test_a_report_spares_the_binary_and_source_that_it_finds_itself(tmp_path):
    source = b"int main(void) { for (volatile long i = 0; i < 100000000; i++); }\n"
    put(tmp_path, {"spin.c": source})
    run("gcc", "-g", "-o", "spin", "spin.c", cwd=tmp_path)
    run(DWELL, "record", "./spin", cwd=tmp_path)
    before = contents(tmp_path)
    for report, output in ("-list=main", "spin.c"), ("-disasm=main", "spin"):
        arguments = report, "-output", output, "recording.dwell"
        result = run(SANITIZED, "pprof", *arguments, cwd=tmp_path, status=1)
        assert f"will not replace {output}: this command reads it" in result.stderr
    assert contents(tmp_path) == before


def test_what_is_made_from_a_recording_is_private(tmp_path):
    put(tmp_path, {"x.dwell": EARLIER, "existing": b"public"})
    (tmp_path / "existing").chmod(0o666)
    options = {"cwd": tmp_path, "umask": 0}
    run(SANITIZED, "top", "-output", "existing", "x.dwell", **options)
    run(SANITIZED, "pprof", "-proto", "-o", "proto", "x.dwell", **options)
    run(SANITIZED, "pprof", "x.dwell", input="top >rows\nflame\n", **options)
    run(SANITIZED, "export", "--format=speedscope", "-o", "export", "x.dwell", **options)
    for name in "existing", "proto", "rows", "profile001.svg", "export":
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o600, name


@pytest.mark.parametrize(
    "command, message",
    [
        ("record -o app -- ./app ran", "will not"),
        ("record -o data -- echo ran", "data: it is not a dwell recording"),
        ("record -o soft -- echo ran", "soft: it is not a dwell recording"),
        ("trace -o data main ./app ran", "data: it is not a dwell recording"),
        ("record -o x.dwell -- echo ./x.dwell", "the command names that file"),
        ("record -o x.dwell -- echo --input=x.dwell", "the command names that file"),
        ("trace -o x.dwell main ./app x.dwell", "the command names that file"),
        ("record -o empty -- echo empty", "the command names that file"),
        ("record -o copy -- cp data ./copy", "the command names that file"),
        ("record -o x.dwell -- echo ran <x.dwell", "also standard input"),
        ("record -o empty -- echo ran >empty", "also standard output"),
    ],
)
def test_a_recorder_refuses_before_anything_starts(tmp_path, command, message):
    put(tmp_path, {"data": b"precious", "x.dwell": EARLIER, "empty": b""})
    shutil.copy("/bin/echo", tmp_path / "app")
    os.symlink("data", tmp_path / "soft")
    before = contents(tmp_path)
    result = run("sh", "-c", f'"$0" {command}', SANITIZED, cwd=tmp_path, status=125)
    assert message in result.stderr and not result.stdout
    assert contents(tmp_path) == before


def test_a_file_that_cannot_be_read_is_not_replaced(moved_dwell, workspace):
    put(workspace, {"recording.dwell": b"precious"})
    (workspace / "recording.dwell").chmod(0)
    result = run(moved_dwell, "record", "true", cwd=workspace, status=125, **as_nobody())
    assert "cannot be read: Permission denied" in result.stderr
    assert os.listdir(workspace) == ["recording.dwell"]


def test_the_previous_recording_is_kept(tmp_path):
    put(tmp_path, {"recording.dwell": EARLIER, "recording.dwell.old": OLDEST})
    record(tmp_path, "ls", "--nonsense", status=2)
    after = contents(tmp_path)
    assert check(tmp_path / "recording.dwell")["complete"]
    assert after.pop("recording.dwell") != EARLIER and after == {"recording.dwell.old": EARLIER}


@pytest.mark.parametrize("old, command", [(b"precious", []), (OLDEST, ["x.old"])], ids=range(2))
def test_an_old_file_that_is_not_ours_to_replace_stays(tmp_path, old, command):
    put(tmp_path, {"x": EARLIER, "x.old": old})
    record(tmp_path, "-o", "x", "true", *command)
    after = contents(tmp_path)
    assert after.pop("x") != EARLIER and after == {"x.old": old, "x.old2": EARLIER}


def test_an_empty_file_a_device_and_a_pipe_can_be_recorded_to(spawn, tmp_path):
    put(tmp_path, {"made": b"", "made.old": OLDEST})
    record(tmp_path, "-o", "made", "true")
    assert check(tmp_path / "made")["complete"] and (tmp_path / "made.old").read_bytes() == OLDEST
    record(tmp_path, "-o", "/dev/null", "true", "/dev/null")
    os.mkfifo(tmp_path / "pipe")
    copier = spawn("cp", "pipe", "copy", cwd=tmp_path)
    record(tmp_path, "-o", "pipe", "true")
    assert copier.wait(60) == 0 and check(tmp_path / "copy")["complete"]
    assert sorted(os.listdir(tmp_path)) == ["copy", "made", "made.old", "pipe"]


def test_a_recorder_that_runs_out_of_room_loses_nothing(perf_events, build, tmp_path):
    files = {"x": EARLIER, "x.old": OLDEST, "x.partial": b"precious"}
    put(tmp_path, files)
    result = run(
        *(DWELL, "record", "-o", "x", build("split.c"), 30),
        cwd=tmp_path,
        status=125,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
    )
    assert "x.partial2" in result.stderr
    assert "damaged" not in run(SANITIZED, "top", tmp_path / "x.partial2").stderr
    after = contents(tmp_path)
    assert after.pop("x.partial2") and after == files


def test_a_name_that_is_being_recorded_to_is_refused(busy, tmp_path):
    first = busy("-o", "x")
    wait_until((tmp_path / "x").exists)
    os.symlink("x", tmp_path / "soft")
    put(tmp_path, {"a": b"a 1\n"})
    for name in "x", "soft":
        second = record(tmp_path, "-o", name, "echo", "ran", status=125)
        assert f"another dwell is recording to {name}" in second.stderr and not second.stdout
        report = run(SANITIZED, "top", "-output", name, "a", cwd=tmp_path, status=2)
        assert "being written" in report.stderr
    end(first)
    assert check(tmp_path / "x")["complete"] and sorted(os.listdir(tmp_path)) == ["a", "soft", "x"]


def test_of_recorders_that_start_together_one_gets_the_name(spawn, tmp_path):
    put(tmp_path, {"x": EARLIER})
    command = DWELL, "record", "--cpu=off", "-o", "x", "cat"
    recorders = [spawn(*command, cwd=tmp_path, stdout=subprocess.DEVNULL) for _ in range(6)]
    wait_until(lambda: [recorder.poll() for recorder in recorders].count(125) >= 5)
    (winner,) = [recorder for recorder in recorders if recorder.poll() is None]
    end(winner)
    after = contents(tmp_path)
    assert check(tmp_path / "x")["complete"] and after.pop("x") and after == {"x.old": EARLIER}


def test_a_killed_recorder_frees_its_name_and_leaves_the_earlier_file(busy, tmp_path):
    put(tmp_path, {"x": EARLIER, "x.old": OLDEST})
    first = busy("-o", "x")
    wait_until(lambda: not list(tmp_path.glob(".*.new")))
    first.kill()
    first.wait()
    assert list(folded(tmp_path / "x.old")) == [("main", "earlier")]
    record(tmp_path, "-o", "x", "true")
    assert sorted(os.listdir(tmp_path)) == ["x", "x.old"]


@pytest.mark.parametrize("mode", ["--period=1h", "--last=1h"])
def test_a_folder_has_one_recorder(busy, tmp_path, mode):
    put(tmp_path, {"pieces/20200101T000000.000Z.dwell": EARLIER})
    first = busy(mode, "-o", "pieces")
    before = set(contents(tmp_path))
    second = record(tmp_path, "--period=1s", "--keep=1", "-o", "pieces", "echo", "ran", status=125)
    assert "another dwell is recording to pieces" in second.stderr and not second.stdout
    assert set(contents(tmp_path)) == before
    end(first)


def test_only_recordings_are_pruned(tmp_path):
    mine, old = "pieces/20200101T000000.000Z.dwell", "pieces/20200102T000000.000Z.dwell"
    put(tmp_path, {mine: b"precious", old: EARLIER})
    record(tmp_path, "--period=1h", "--keep=1", "-o", "pieces", "true")
    after = contents(tmp_path)
    assert after[mine] == b"precious" and old not in after
