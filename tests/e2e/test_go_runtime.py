"""Goroutines, waits, the heap and collections of a stripped program that profiles nothing."""

import json
import re
import signal

import pytest

from go_programs import STRIPPED, Obedient, oldest_and_newest
from support import DWELL, GO, ROOT, SANITIZED, about, folded, go_environment, pprof, read_json
from support import PROCESSOR, run, tool, wait_until
from test_endpoints import get, served_url
from waiting import by_tag, wait_rows

MIB = 1 << 20
newest = pytest.mark.parametrize("version", ["1.27"])


@pytest.fixture
def program(build, version):
    return build("gowaiting", STRIPPED, compiler=version)


def leaked(path, *options):
    return folded("-goroutine", *options, path).through("main.leaked").total()


def seconds_recorded(path):
    report = pprof("-top", "-wait", "-unit=ms", path).stdout
    amount, unit = re.search(r"Duration: ([\d.]+)(m?s)", report).groups()
    return float(amount) / (1000 if unit == "ms" else 1)


@oldest_and_newest
def test_each_kind_of_wait_is_a_goroutines(program, spawn, path):
    running = Obedient.recorded(spawn, program, path)
    running.do("pause 300")
    running.do("compete 300")
    running.end()
    rows = wait_rows(path)
    expected = {
        "receive": ("channel", ""),
        "choose": ("channel", ""),
        "lock": ("lock", running.mutex),
        "readLock": ("lock", running.rwmutex),
        "join": ("condition", ""),
        "sleep": ("sleep", ""),
        "fetch": ("network", running.peer),
    }
    found = {name: (rows[f"main.{name}"]["kind"], rows[f"main.{name}"]["on"]) for name in expected}
    assert {
        name: (kind, re.sub(r"^gowaiting\+", "", on)) for name, (kind, on) in found.items()
    } == (expected)
    assert rows["main.drain"]["kind"] == rows["main.readInKernel"]["kind"] == "pipe"
    assert rows["main.receive"]["ns"] > 500e6
    # Three of the four always wait for the one processor.
    assert folded("-wait", "-tagfocus=wait=runqueue", path).through("main.spin").ms > 500
    frames = {frame for stack in folded("-wait", "-runtime", path) for frame in stack}
    assert not frames & {"runtime.sysmon", "runtime.stopm", "runtime.bgsweep", "runtime.mstart"}
    assert len(by_tag(path, "goroutine", "-wait", "-focus=main.(receive|choose)$")) == 2


@newest
def test_short_waits_have_their_share(program, spawn, path):
    running = Obedient.recorded(spawn, program, path)
    long_ns, short_ns = running.do("nap 300")
    running.end()
    waits = folded("-wait", path)
    both = waits.through("main.longNap").total() + waits.through("main.shortNap").total()
    assert both == about(long_ns + short_ns)
    assert waits.through("main.longNap").total() == about(long_ns, 0.25)


@newest
def test_a_range_of_time_shows_a_leak_growing(program, spawn, path):
    running = Obedient.recorded(spawn, program, path)
    running.do("leak 100")
    wait_until(lambda: pprof("-top", "-goroutine", path, status=None).returncode == 0)
    wait_until(lambda: leaked(path) == 100)
    middle = f"{seconds_recorded(path) + 0.01}s"
    running.do("pause 20")
    running.do("leak 250")
    wait_until(lambda: leaked(path) == 350)
    running.end()
    assert leaked(path) == 350
    assert leaked(path, f"-to={middle}") == leaked(path, f"-at={middle}") == 100
    assert leaked(path, f"-from={middle}") == 250
    assert by_tag(path, "created_by", "-goroutine")["main.leak"] == 350


@oldest_and_newest
def test_stacks_lists_goroutines(program, spawn):
    running = Obedient(spawn(program))
    rows = read_json("stacks", "-p", running.process.pid)
    states = {frame: row["state"] for row in rows for frame in row["frames"]}
    assert {"main.choose": "channel", "main.lock": "lock", "main.readInKernel": "pipe"}.items() <= (
        states.items()
    )
    assert len({row["goroutine"] for row in rows}) == len(rows) == 10
    assert "main.sleep" in run(SANITIZED, "stacks", "-p", running.process.pid).stdout


@oldest_and_newest
@pytest.mark.parametrize("through", [(), ("env",)], ids=["itself", "env"])
def test_heap_sampling_is_switched_on_from_the_start(program, spawn, path, through):
    def kept():
        return folded("-inuse_space", path).through("main.keep").total()

    running = Obedient.recorded(spawn, program, path, "--heap=4k", through=through)
    running.do("churn 20")
    running.do("collect 2")
    wait_until(lambda: kept() >= 8 * MIB)
    assert "warning" not in running.end()
    assert kept() == about(8 * MIB, 0.01)
    assert folded("-alloc_space", path).through("main.churn").total() == about(20 * MIB)


@oldest_and_newest
def test_heap_sampling_is_switched_off_again_at_detach(program, spawn, path):
    running = Obedient(spawn(program))
    assert running.do("collect 1")[2] == 0
    recorder = spawn(DWELL, "record", "-o", path, "--heap=4k", "-p", running.process.pid)
    wait_until(lambda: running.do("collect 0")[2] == 4096)
    running.do("keep 4")
    running.do("collect 2")
    recorder.send_signal(signal.SIGINT)
    assert "took no samples until dwell attached" in recorder.communicate()[1]
    assert folded("-inuse_space", path).through("main.keep").total() == about(4 * MIB, 0.01)
    assert running.do("collect 0")[2] == 0


@oldest_and_newest
def test_collections_are_on_the_timeline_and_in_the_metrics(program, spawn, path):
    running = Obedient.recorded(spawn, program, path)
    running.do("pause 300")
    count, paused_ns, _ = running.do("collect 5")
    running.do("pause 600")
    running.end()
    exported = json.loads(run(SANITIZED, "export", "--format=chrome", path).stdout)
    slices = [event for event in exported["traceEvents"] if event["name"].startswith("GC")]
    pauses = [event["dur"] for event in slices if event["name"].startswith("GC pause")]
    assert len(slices) - len(pauses) == count
    assert sum(pauses) * 1000 == about(paused_ns, 0.01)
    periods = read_json("metrics", path)
    rates = [(dict(period["points"]), period["period_ns"] / 1e9) for period in periods]
    assert round(sum(points["go_gcs_per_sec"] * length for points, length in rates)) == count
    assert max(points.get("go_num_goroutine", 0) for points, _ in rates) == 10


@newest
def test_samples_name_the_traced_call_that_is_open(program, spawn, path):
    running = Obedient.recorded(spawn, program, path, r"--trace=^main\.nap$")
    running.do("nap 50")
    running.end()
    assert set(by_tag(path, "traced_call", "-wait", "-focus=main.longNap")) == {"main.nap"}


@newest
def test_parcas_defaults_all_answer(program, spawn, reference_pprof, tmp_path):
    def pull(name):
        status, body = get(f"{url}/debug/pprof/{name}")
        assert status == 200, body
        (tmp_path / "pulled").write_bytes(body)
        report = run(reference_pprof, "-top", tmp_path / "pulled").stdout
        return re.search(r"Type: (\w+)", report)[1], folded(tmp_path / "pulled")

    process = spawn(DWELL, "record", "--listen=0", "--heap=4k", "--period=300ms", "--", program)
    url, running = served_url(process), Obedient(process)
    running.do("leak 40")
    running.do("collect 2")
    running.do("pause 700")
    kind, goroutines = pull("goroutine")
    assert (kind, goroutines.through("main.leaked").total()) == ("goroutine", 40)
    assert pull("goroutine?seconds=1")[1].through("main.leaked").total() == 0
    kind, blocked = pull("block")
    assert kind == "delay" and blocked.through("main.receive").ms > 1500
    assert not blocked.through("main.sleep") and not blocked.through("main.fetch")
    kind, locked = pull("mutex")
    assert kind == "delay" and locked.through("main.lock").ms > 1500
    assert not locked.through("main.receive")
    assert pull("allocs")[1].through("main.keep").total() == about(8 * MIB, 0.01)
    running.end()


def test_what_cannot_be_known_is_not_served_as_empty(build, spawn):
    static = build("split.c", "-static")
    url = served_url(spawn(DWELL, "record", "--listen=0", "--heap", "--", static, 10000))
    for name, cause in (("goroutine", b"no Go program"), ("heap", b"no allocation")):
        status, body = get(f"{url}/debug/pprof/{name}")
        assert status == 404 and cause in body


@newest
def test_a_feature_whose_layout_differs_is_refused_alone(program, spawn, path):
    altered = path.with_name("altered")
    altered.write_bytes(program.read_bytes().replace(b"\x0awaitreason", b"\x0await_cause"))
    altered.chmod(0o755)
    running = Obedient.recorded(spawn, altered, path, "--heap=4k")
    running.do("collect 2")
    wait_until(lambda: folded("-inuse_space", path).through("main.keep"))
    assert re.search(r"no goroutines or labels of altered: .* in waitreason", running.end())
    assert "goroutine" not in pprof("-raw", path).stdout.split("Samples:")[1].split("\n")[1]


@pytest.mark.parametrize("version", GO)
def test_the_row_of_a_release_is_what_the_tool_makes(version, tmp_path):
    source, maker = ROOT / "tools/gorelease/main.go", tmp_path / "gorelease"
    run(tool(GO[version]), "build", "-o", maker, source, env=go_environment())
    assert run(maker).stdout in (ROOT / f"src/symbols/go_releases_{PROCESSOR}.inc").read_text()
