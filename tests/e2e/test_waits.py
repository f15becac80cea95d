"""Waits that are known by construction, recorded as an ordinary user."""

import json
import os
import re
import signal
import time

import pytest

from attaching import require_permission_to_attach
from support import DWELL, NO_PTRACE
from support import LINKED, SANITIZED, about, as_nobody, folded, pprof, read_json, run, top_rows
from support import tool, wait_until
from waiting import await_ready, by_tag, kernel_counts, wait_rows

MS = 1e6
HELD = {
    "reserve": "orders_lock",
    "look_up": "cache+0x18",
    "take_robust": "robust_lock",
    "take_priority": "priority_lock",
    "read_index": "index_lock",
    "write_index": "index_lock",
}


@pytest.fixture(params=["perf", "timer", "denied"])
def recorder(request, moved_dwell, build, perf_events):
    """The words of `dwell record`: under each sampler, and where perf events are denied."""
    if request.param == "denied":
        return [build("deny_perf.c"), moved_dwell, "record"]
    return [moved_dwell, "record", f"--sampler={request.param}"]


@pytest.fixture
def record_with(workspace):
    def record_command(recorder, *command):
        path = workspace / "recording.dwell"
        return path, run(*recorder, "-o", path, *command, cwd=workspace, **as_nobody())

    return record_command


@pytest.fixture
def waits(record_with, moved_dwell, build, perf_events):
    """Records a mode of waiting.c with default options."""
    return lambda *mode: record_with([moved_dwell, "record"], build("waiting.c"), *mode)


def assert_lifetimes(path, output, slack=0):
    """The program's clock begins before a thread does and ends before it, so a little differs."""
    wall = by_tag(path, "tid", "-wall")
    counts = kernel_counts(output)
    assert counts
    for tid, thread in counts.items():
        expected = pytest.approx(thread.lifetime, abs=0.02 * thread.lifetime + slack)
        assert wall[str(tid)] == expected, thread


def has_waits(path):
    """For a recording that is being written."""
    return run(SANITIZED, "top", "-wait", path, status=None).returncode == 0


@pytest.mark.alone
def test_each_wait_has_its_kind_object_and_stack(recorder, record_with, build, workspace):
    path, result = record_with(recorder, build("waiting.c"), "kinds")
    port = re.search(r"port (\d+)", result.stdout)[1]
    expected = {
        **{function: ("lock", re.escape(lock)) for function, lock in HELD.items()},
        "lock_file": ("lock", re.escape(f"{workspace}/lock")),
        "await_work": ("condition", "work_arrived"),
        "take_permit": ("condition", "permits"),
        "nap": ("sleep", ""),
        "read_pipe": ("pipe", r"pipe:\[\d+\]"),
        "read_into_array": ("pipe", r"pipe:\[\d+\]"),
        "poll_pipe": ("poll", r"pipe:\[\d+\]"),
        "read_tcp": ("network", f"127.0.0.1:{port}"),
        "read_unix": ("network", "socket"),
        "await_client": ("network", f"listening on 127.0.0.1:{port}"),
    }
    rows = wait_rows(path)
    for function, (kind, on) in expected.items():
        row = rows[function]
        assert row["kind"] == kind and re.fullmatch(on, row["on"]), row
        assert row["ns"] > 450 * MS and row["frames"][-3:-1] == ["live", "start_thread"], row
    assert folded("-wait", "-tagfocus=wait=child", path).through("run_child").ms > 450
    assert folded("-wait", path).whole.ms > 0.98 * folded("-wait", path).ms
    assert_lifetimes(path, result.stdout, slack=15 * MS)


@pytest.mark.parametrize(
    "renaming, name",
    [
        ("printf worker >/proc/self/comm; read -t 0.4 -u 3", "worker"),
        ("exec sleep 0.4", "sleep"),
    ],
    ids=["by_itself", "by_exec"],
)
def test_a_last_wait_has_the_name_taken_just_before(recorder, record_with, renaming, name):
    script = f"""mkfifo silent; exec 3<>silent
        for nap in 0.03 0.05 0.08 0.13; do
            (read -t $nap -u 3; read -t 0.005 -u 3; {renaming}) &
        done
        wait"""
    path, _ = record_with(recorder, "bash", "-c", script)
    assert by_tag(path, "process", "-wait")[name] > 3.5 * 400 * MS


@pytest.mark.alone
def test_a_lock_names_its_holder_and_what_that_did(recorder, record_with, build):
    path, _ = record_with(recorder, build("waiting.c"), "kinds")
    rows = wait_rows(path)
    for function in HELD:
        holder = rows[function]["holders"][0]
        assert holder["holder"] == "janitor" and holder["ns"] > 0.9 * rows[function]["ns"]
        deeds = {(deed["state"], deed["function"]): deed["ns"] for deed in holder["meanwhile"]}
        assert deeds["sleep", "rest"] == about(400 * MS, 0.1)
        assert 100 * MS < deeds["running", "compact"] < 230 * MS
    assert "holders" not in rows["lock_file"]
    assert folded("-wait", "-tagfocus=holder=janitor", path).through("reserve").ms > 450
    report = run(SANITIZED, "waits", path).stdout
    assert re.search(r"lock orders_lock, in reserve\n.* held by janitor \(\d+\), which", report)
    assert re.search(r"waiting: sleep, in compact_and_rest > rest > usleep\n", report)


@pytest.mark.parametrize(
    "flags",
    [
        ["-static"],
        ["-O0"],
        ["-fno-omit-frame-pointer"],
        ["-fno-omit-frame-pointer", "-static", "-g0"],
        ["-fno-asynchronous-unwind-tables", "-g0"],
    ],
    ids=" ".join,
)
def test_stacks_are_whole_however_it_was_built(record_with, moved_dwell, build, flags):
    path, _ = record_with([moved_dwell, "record"], build("waiting.c", *flags), "kinds")
    stacks = folded("-wait", path)
    assert stacks.whole.ms > 0.99 * stacks.ms
    for function in ["reserve", "read_pipe", "read_tcp", "nap", "await_work"]:
        longest = stacks.through(function).most_common(1)[0][0]
        assert longest[1:4] == ("start_thread", "live", function)
    with_array = stacks.through("read_into_array").most_common(1)[0][0]
    assert with_array[2:5] == ("live", "with_array", "read_into_array")
    assert wait_rows(path)["reserve"]["holders"][0]["holder"] == "janitor"


@pytest.mark.parametrize("flags", [["-s"], ["-s", "-static"]], ids=" ".join)
def test_a_stripped_program_has_its_kinds_and_holders(record_with, moved_dwell, build, flags):
    path, _ = record_with([moved_dwell, "record"], build("waiting.c", *flags), "kinds")
    rows = read_json("waits", path)
    held = [row for row in rows if "holders" in row and row["ns"] > 400 * MS]
    assert all(re.fullmatch(r"waiting\+0x\w+", row["on"]) for row in held)
    assert len({row["on"] for row in held}) == len(set(HELD.values()))
    kinds = by_tag(path, "wait", "-wait", "-tagfocus=thread=^(await_work|take_permit)$")
    assert kinds["condition"] > 0.9 * kinds.total()
    assert folded("-wait", path).whole.ms > 0.99 * folded("-wait", path).ms


def test_the_locks_of_cpp(record_with, moved_dwell, build):
    rows = wait_rows(record_with([moved_dwell, "record"], build("guarded.cpp", "-std=c++17"))[0])
    for function, lock in [("shop::pay", "shop::till"), ("shop::quote", "shop::prices")]:
        row = rows[function]
        assert (row["kind"], row["on"], row["holders"][0]["holder"]) == ("lock", lock, "guarded")


def test_the_locks_of_rust_are_named_but_have_no_holder(record_with, moved_dwell, build):
    rows = wait_rows(record_with([moved_dwell, "record"], build("contended.rs"))[0])
    lock = rows["contended::post_entry"]
    assert lock["kind"] == "lock" and re.fullmatch(r"contended::LEDGER(\+0x.)?", lock["on"])
    assert lock["ns"] > 400 * MS and "holders" not in lock
    assert rows["contended::await_change"]["kind"] == "condition"
    assert rows["contended::receive"]["kind"] == "channel"


@pytest.mark.alone
def test_a_lock_that_changes_hands_during_a_wait(recorder, record_with, build):
    path, _ = record_with(recorder, build("waiting.c"), "handover")
    holders = {each["holder"]: each["ns"] for each in wait_rows(path)["reserve"]["holders"]}
    assert holders == {"hold_orders": about(300 * MS, 0.3), "waiting": about(300 * MS, 0.3)}


def test_a_cycle_of_holders_is_a_deadlock(recorder, record_with, build):
    path, result = record_with(recorder, build("waiting.c"), "deadlock", 900)
    cycle = (
        r"sell \(\d+\) waits for stock_lock, held by restock \(\d+\), "
        r"and restock \(\d+\) waits for orders_lock, held by sell"
    )
    assert re.search(cycle, result.stderr)
    rows = wait_rows(path)
    assert {name for name, row in rows.items() if row.get("deadlock")} == {"sell", "restock"}
    assert rows["reserve"]["ns"] > 800 * MS, "a wait that never ends counts"
    assert "deadlock of sell and restock" in pprof("-top", "-wait", path).stderr
    assert "deadlock" not in pprof("-top", path).stderr


def test_a_cycle_that_a_timeout_will_break_is_none(waits):
    path, result = waits("cycle_with_timeout")
    assert "deadlock" not in result.stderr
    assert wait_rows(path)["try_to_sell"]["holders"][0]["holder"] == "restock"


@pytest.mark.alone
def test_time_on_a_run_queue_is_the_kernels(recorder, record_with, build):
    path, result = record_with(recorder, build("waiting.c"), "crowded")
    delays = by_tag(path, "tid", "-wait", "-tagfocus=wait=runqueue")
    for tid, thread in kernel_counts(result.stdout).items():
        assert thread.delay > 200 * MS
        assert delays[str(tid)] == pytest.approx(thread.delay, rel=0.02, abs=20 * MS)
    stacks = folded("-wait", "-tagfocus=thread=rival", path)
    assert stacks.through("rival").ending_in("[runqueue]").ms > 0.7 * stacks.ms
    assert_lifetimes(path, result.stdout, slack=25 * MS)


@pytest.mark.alone
def test_short_waits_have_their_share(recorder, record_with, build):
    path, result = record_with([*recorder, "--waits=1000"], build("waiting.c"), "short_waits", 1500)
    ((tid, thread),) = kernel_counts(result.stdout).items()
    kinds = by_tag(path, "wait", "-wait", f"-tagfocus=tid={tid}")
    assert kinds.total() == pytest.approx(thread.lifetime - thread.ran, rel=0.02)
    stacks = folded("-wait", "-tagfocus=wait=sleep", path)
    assert stacks.through("long_nap").ms > 1.5 * stacks.through("short_nap").ms > 0
    assert_lifetimes(path, result.stdout, slack=20 * MS)


@pytest.mark.alone
def test_waits_too_short_to_catch_do_not_lengthen_others(recorder, record_with, build):
    one_processor = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    path, result = record_with([*one_processor, *recorder], build("waiting.c"), "blinks", 3000)
    dozed_ns = int(re.search(r"dozed (\d+)", result.stdout)[1])
    assert folded("-wait", path).through("doze").total() == pytest.approx(dozed_ns, rel=0.3)
    assert_lifetimes(path, result.stdout, slack=20 * MS)


@pytest.mark.alone
def test_it_backs_off_from_a_program_that_only_switches(record_with, moved_dwell, build):
    command = ["env", "DWELL_DEBUG=waits", moved_dwell, "record"]
    path, result = record_with(command, build("waiting.c"), "storm_and_calm", 1000)
    assert re.search("(?s)polling for .*following switch records again", result.stderr)
    assert_lifetimes(path, result.stdout, slack=25 * MS)
    stacks = folded("-wait", "-tagfocus=wait=sleep", path)
    assert stacks.through("nap").ms == about(600) and stacks.through("run_child").ms == about(600)
    assert folded("-wait", "-tagfocus=wait=pipe", path).through("pong")


@pytest.mark.alone
def test_totals_outlast_a_recorder_that_stalls(spawn, moved_dwell, build, workspace, perf_events):
    path = workspace / "recording.dwell"
    command = moved_dwell, "record", "-o", path, build("waiting.c"), "short_waits", 3000
    recorder = spawn(*command, **as_nobody())
    time.sleep(0.4)
    recorder.send_signal(signal.SIGSTOP)
    time.sleep(1.6)
    recorder.send_signal(signal.SIGCONT)
    ((tid, thread),) = kernel_counts(recorder.communicate()[0]).items()
    waited = folded("-wait", f"-tagfocus=tid={tid}", path)
    assert waited.total() == pytest.approx(thread.lifetime - thread.ran, rel=0.03)


@pytest.mark.alone
def test_page_faults_that_block_are_disk(waits, workspace):
    if run("stat", "--file-system", "--format=%T", workspace).stdout == "tmpfs\n":
        pytest.skip("the temporary folder is on no disk")
    path, _ = waits("page_faults")
    assert folded("-wait", "-tagfocus=on=^page fault$", path).ending_in("touch")
    kinds = by_tag(path, "wait", "-wait", "-tagignore=wait=runqueue")
    assert kinds["disk"] > 0.7 * kinds.total()


def test_idle_threads_are_left_out_and_it_says_so(waits):
    path, result = waits("pool")
    assert re.search(r"waited for .*: condition .*, (sleep|lock|child)", result.stderr)
    assert f"dwell top -wait {path}" in result.stderr
    # Once they have work, the workers wait for the queue's lock and for a processor.
    report = pprof("-top", "-wait", "-tagignore=wait=runqueue", "-ignore=mutex_cond", path).stdout
    assert re.search(r"Left out: \S+ of 17 idle thread", report)
    assert {"reserve", "call_backend"} <= set(top_rows(report)) and "await_work" not in report
    assert "work_arrived" not in run(SANITIZED, "waits", path).stdout
    for everything in [["-top", "-idle"], ["-top", "-tagfocus=thread=worker"], ["-folded"]]:
        assert "await_work" in pprof("-wait", *everything, path).stdout
    assert folded("-wait", "-tagfocus=idle=true", path).through("await_work").ms > 16 * 500


def test_a_crowd_of_threads_keeps_its_time_when_it_ends(recorder, build, spawn, workspace):
    path = workspace / "recording.dwell"
    command = [*recorder, "-o", path, build("waiting.c"), "idle_threads", 3000]
    process = spawn(*command, cwd=workspace, **as_nobody())
    await_ready(process)
    began = time.monotonic()
    time.sleep(4)
    lived = time.monotonic() - began
    process.communicate("\n")
    threads = by_tag(path, "tid", "-wait", "-tagfocus=thread=idle")
    assert len(threads) == 3000
    # Where it is polled, a thread's last moment is not known.
    assert min(threads.values()) > (lived - 1) * 1000 * MS
    assert folded("-wait", path).through("await_work").ms > 0.7 * 3000 * lived * 1000


def test_nothing_is_left_out_if_all_is_idle(record_with, moved_dwell):
    path, _ = record_with(
        [moved_dwell, "record"],
        "perl",
        "-e",
        "pipe R, W; $s = 1 << fileno R; $s = chr $s; select $s, undef, undef, 0.3",
    )
    assert "Left out" not in pprof("-top", "-wait", path).stdout
    assert by_tag(path, "wait", "-wait")["poll"] > 250 * MS


@pytest.mark.alone
def test_a_program_that_runs_is_not_sent_to_its_waits(record_with, moved_dwell, build):
    path, result = record_with([moved_dwell, "record"], build("split.c"))
    assert "threads ran for" in result.stderr
    ran, waited = folded(path).total(), folded("-wait", path).total()
    assert ("-wait" in result.stderr) == (waited > ran) or waited == about(ran, 0.2)
    assert folded("-wall", path).total() == ran + waited


def test_reports_of_cpu_time_have_no_waits(waits):
    path, _ = waits("kinds")
    assert "Type: cpu" in pprof("-top", path).stdout
    for report in ["-traces", "-tags", "-folded"]:
        assert "reserve" not in pprof(report, "-tagignore=thread=reserve", path).stdout
        assert "holder" not in pprof(report, "-sample_index=1", path).stdout


def test_a_range_of_time_has_its_part_of_each_wait(waits):
    path, _ = waits("deadlock", 1800)
    stacks = folded("-wait", "-from=500ms", "-to=1600ms", path)
    assert stacks.through("sell").total() == stacks.through("reserve").total() == 1100 * MS


@pytest.mark.alone
def test_where_a_process_may_not_be_read_the_totals_remain(recorder, record_with, build):
    path, result = record_with(recorder, build("waiting.c"), "undumpable")
    assert re.search(r"waits of waiting \(\d+\) have no stacks.*not dumpable; run", result.stderr)
    assert folded("-wait", "-tagfocus=thread=nap", path)["[unreadable]",] > 550 * MS
    assert_lifetimes(path, result.stdout, slack=15 * MS)


@pytest.mark.parametrize("denied", [False, True], ids=["perf", "denied"])
def test_waits_that_began_before_an_attach(
    spawn, record_with, moved_dwell, build, workspace, denied
):
    require_permission_to_attach()
    program = spawn(build("waiting.c"), "kinds_until_input", cwd=workspace, **as_nobody())
    await_ready(program)
    dwell = [build("deny_perf.c", NO_PTRACE), moved_dwell] if denied else [moved_dwell]
    path, result = record_with([*dwell, "record"], "-p", program.pid, "--duration=1s")
    assert ("CPU time has no stacks" in result.stderr) == denied
    rows = wait_rows(path)
    for function in ["reserve", "read_tcp", "await_work", "read_into_array"]:
        assert 980 * MS < rows[function]["ns"] < 1200 * MS
    (deed,) = rows["reserve"]["holders"][0]["meanwhile"]
    assert (deed["state"], deed["function"]) == ("pipe", "await_input")
    program.communicate("\n", timeout=60)
    assert program.returncode == 0


def test_an_open_socket_has_its_peer_from_the_start(spawn, moved_dwell, build, workspace):
    path = workspace / "recording.dwell"
    command = moved_dwell, "record", "-o", path, build("waiting.c"), "new_connections", 200
    recorder = spawn(*command, **as_nobody())
    await_ready(recorder)
    options = "-wait", "-tagfocus=wait=network", "-focus=read_new_connection"

    wait_until(lambda: has_waits(path) and len(by_tag(path, "tid", *options)) == 200)
    (peer,) = by_tag(path, "on", *options)
    assert peer.startswith("127.0.0.1:")


@pytest.mark.parametrize("network", ["dwell's", "its own"])
def test_sockets_of_each_family_and_protocol(network, spawn, path):
    script = """import socket, threading
from socket import AF_INET, AF_INET6, SOCK_DGRAM, SOCK_STREAM
def block(call, *arguments): threading.Thread(target=call, args=arguments, daemon=True).start()
servers = []
for family, host, shown in [
    (AF_INET, "127.0.0.1", "127.0.0.1"),
    (AF_INET6, "::1", "[::1]"),
    (AF_INET6, "::ffff:127.0.0.1", "127.0.0.1"),
]:
    for kind in SOCK_STREAM, SOCK_DGRAM:
        server, client = socket.socket(family, kind), socket.socket(family, kind)
        server.bind((host, 0))
        if kind == SOCK_STREAM: server.listen()
        client.connect(server.getsockname())
        if kind == SOCK_STREAM: servers.append(server.accept())
        block(*([server.accept] if kind == SOCK_STREAM else [server.recv, 1]))
        block(client.recv, 1)
        print(f"{shown}:{server.getsockname()[1]}")
print("ready", flush=True)
input()"""
    # A new network has no addresses until its loopback is up.
    own = "unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$0" "$@"'
    command = *(own if network == "its own" else ()), tool("/usr/bin/python3"), "-c", script
    recorder = spawn(DWELL, "record", "-o", path, *command)
    addresses = await_ready(recorder).split()[:-1]
    assert len(addresses) == 6
    expected = {*addresses, *(f"listening on {address}" for address in addresses)}
    wait_until(lambda: has_waits(path) and expected <= set(by_tag(path, "on", "-wait")))


def test_holders_in_a_pid_namespace(record_with, moved_dwell, build):
    inside = "unshare", "--map-root-user", "--pid", "--fork", build("waiting.c"), "kinds"
    path, _ = record_with([moved_dwell, "record"], *inside)
    rows = wait_rows(path)
    assert {rows[function]["holders"][0]["holder"] for function in HELD} == {"janitor"}


def test_waits_can_be_turned_off(record_with, moved_dwell):
    path, result = record_with([moved_dwell, "record", "--waits=off"], "sleep", "0.1")
    assert "waited" not in result.stderr
    assert "--waits=off" in run(SANITIZED, "waits", path, status=1).stderr
    assert "cpu" in pprof("-top", "-wait", path, status=1).stderr


@pytest.fixture
def requests(recorder, record_with, build, public_folder, moved_dwell):
    linked = *LINKED[:-1], f"-Wl,-rpath,{moved_dwell.parents[1]}/lib"
    return record_with(recorder, build("waiting_requests.c", *linked))[0]


@pytest.mark.alone
def test_a_requests_cpu_time_and_waits_add_up(requests):
    listed = read_json("requests", requests)
    assert len(listed) == 203
    for request in listed:
        waited = sum(wait["ns"] for wait in request["waits"])
        assert request["cpu_ns"] + waited == request["duration_ns"]

    def blocked(request):
        return {
            (wait["kind"], wait["on"], wait["function"]): wait["ns"]
            for wait in request["waits"]
            if wait["kind"] != "runqueue" and wait["ns"] > 40 * MS
        }

    checkout, fan_out, queued = map(blocked, listed[:3])
    checkout.pop(("other", "[unsampled]", ""), None)
    assert checkout == {
        ("lock", "orders_lock", "reserve_stock"): about(300 * MS),
        ("sleep", "", "back_off"): about(250 * MS),
    }
    assert listed[0]["cpu_ns"] == about(100 * MS, 0.25)
    assert fan_out == {("sleep", "", "back_off"): about(250 * MS)}
    assert queued == {("other", "[no thread]", ""): about(100 * MS, 0.3)}
    assert sum(request["cpu_ns"] for request in listed[3:]) < 200 * 0.1 * MS, "they only sleep"

    report = run(SANITIZED, "requests", "--slowest=1", "--name=checkout", requests).stdout
    assert re.search(r"lock orders_lock, in reserve_stock\n.*held by janitor.*\n.*compact", report)


@pytest.mark.alone
def test_waits_carry_their_span_and_request(requests):
    blocked = "-wait", "-tagignore=wait=runqueue|other"
    for span, function in [("reserve", "reserve_stock"), ("retry", "back_off")]:
        stacks = folded(*blocked, f"-tagfocus=span={span}", requests)
        assert stacks.through(function).ms > 0.97 * folded(*blocked, requests).through(function).ms
        assert stacks.through(function).ms > 0.97 * stacks.ms
    assert folded(*blocked, "-tagfocus=request=1id", requests).ms == about(550)


def test_a_wait_for_hooks_is_put_down_to_dwell(record_with, moved_dwell, perf_events):
    recorder = [moved_dwell, "record", "--trace=sqlite3_step", "--follow-calls=3"]
    path, _ = record_with(recorder, "sqlite3", ":memory:", "select 1")
    blocked = "-wait", "-tagignore=wait=runqueue", "-focus=calls_hook_module"
    assert set(by_tag(path, "on", *blocked)) == {"dwell"}
    assert set(by_tag(path, "wait", *blocked)) == {"other"}


@pytest.mark.alone
def test_a_static_program_where_no_sampler_works(record_with, moved_dwell, build):
    denied = [build("deny_perf.c", NO_PTRACE), moved_dwell, "record"]
    path, result = record_with(denied, build("waiting.c", "-static"), "kinds")
    assert re.search("CPU time has no stacks: .*statically linked", result.stderr)
    assert wait_rows(path)["reserve"]["holders"][0]["holder"] == "janitor"
    assert folded("-tagfocus=thread=janitor", path) == {("[unsampled]",): about(200 * MS)}


@pytest.mark.alone
def test_each_piece_has_its_part_of_a_long_wait(moved_dwell, build, workspace):
    command = "--period=300ms", "-o", workspace, build("waiting.c"), "deadlock", 1500
    run(moved_dwell, "record", *command, **as_nobody())
    pieces = sorted(workspace.glob("*.dwell"))
    parts = [folded("-wait", "-tagfocus=holder=sell", piece).through("reserve") for piece in pieces]
    assert [part.ms for part in parts[1:4]] == [about(300, 0.2)] * 3
    assert sum(part.ms for part in parts) == about(1500, 0.05)


def test_the_flight_recorder_keeps_the_last_waits(spawn, moved_dwell, build, workspace):
    command = "--last=1s", "-o", workspace, build("waiting.c"), "deadlock", 60000
    recorder = spawn(moved_dwell, "record", *command, **as_nobody())
    await_ready(recorder)
    assert "deadlocked" in "".join(iter(lambda: recorder.stderr.read(1), "\n"))
    time.sleep(1.5)
    recorder.send_signal(signal.SIGUSR2)
    wait_until(lambda: list(workspace.glob("*.dwell")))
    row = wait_rows(next(workspace.glob("*.dwell")))["sell"]
    assert row["deadlock"] and row["ns"] >= 950 * MS


@pytest.mark.alone
def test_waits_reach_the_exports(waits, reference_pprof, tmp_path):
    path, _ = waits("kinds")
    waited = wait_rows(path)["reserve"]["ns"]
    chrome = json.loads(run(SANITIZED, "export", "--format=chrome", path).stdout)["traceEvents"]
    locks = [event for event in chrome if event["name"] == "lock orders_lock"]
    assert sum(event["dur"] for event in locks) * 1000 == pytest.approx(waited, rel=0.01)
    longest = max(locks, key=lambda event: event["dur"])["args"]
    assert longest["holder"] == "janitor" and "reserve" in longest["frames"]
    speedscope = json.loads(run(SANITIZED, "export", "--format=speedscope", path).stdout)
    totals = {profile["name"]: profile["endValue"] for profile in speedscope["profiles"]}
    assert totals == {
        name: folded(f"-sample_index={name}", path).total() for name in ["cpu", "wait", "wall"]
    }
    pprof("-proto", "-output", tmp_path / "profile", path)
    assert "Type: cpu" in run(reference_pprof, "-top", tmp_path / "profile").stdout
    report = run(
        reference_pprof,
        "-top",
        "-sample_index=wait",
        "-tagfocus=holder=janitor",
        tmp_path / "profile",
    )
    assert "reserve" in top_rows(report.stdout)
