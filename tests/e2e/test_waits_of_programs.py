"""The waits of programs that nobody here wrote, as an ordinary user."""

import json
import pathlib
import re

import pytest

from attaching import require_permission_to_attach
from bench.services import PostgreSQL, Redis
from support import SANITIZED, about, as_nobody, folded, pprof, read_json, run, tool, wait_until
from waiting import by_tag

MS = 1e6


def psql(service):
    program = pathlib.Path(service.program).with_name("psql")
    return [program, "-XAtq", "-h", service.folder, "-U", "dwell", "postgres"]


def ask(client, statement):
    print(statement, file=client.stdin, flush=True)
    return client.stdout.readline().strip()


def test_postgresql_behind_a_row_lock(spawn, workspace, moved_dwell, perf_events):
    require_permission_to_attach()
    tool(PostgreSQL.program)
    service = PostgreSQL(workspace)
    spawn(*service.prepare(), cwd=workspace, **as_nobody())
    wait_until(lambda: run(*psql(service), "-c", "SELECT 1", status=None).returncode == 0)
    holder, waiter = spawn(*psql(service)), spawn(*psql(service))
    ask(holder, "BEGIN; UPDATE t SET word = 'a' WHERE n = 1 RETURNING n;")
    backend = ask(waiter, "SELECT pg_backend_pid();")
    print("UPDATE t SET word = 'b' WHERE n = 1;", file=waiter.stdin, flush=True)
    wait_until(lambda: ask(holder, "SELECT count(*) FROM pg_locks WHERE NOT granted;") == "1")

    path = workspace / "recording.dwell"
    said = run(moved_dwell, "record", "-o", path, "-p", backend, "--duration=1s", **as_nobody())
    assert "dwell top -wait" in said.stderr
    stacks = folded("-wall", path)
    assert stacks.whole.through("XactLockTableWait").through("PostgresMain").ms > 0.98 * stacks.ms
    assert stacks.ms > 980 and not folded("-wait", "-tagfocus=idle=.", path)
    now = json.loads(run(moved_dwell, "stacks", "--json", "-p", backend, **as_nobody()).stdout)
    assert now["frames"] == list(reversed(stacks.most_common(1)[0][0]))


def test_postgresql_in_fsync_among_its_idle_processes(spawn, workspace, moved_dwell, perf_events):
    tool(PostgreSQL.program)
    if run("stat", "--file-system", "--format=%T", workspace).stdout == "tmpfs\n":
        pytest.skip("the temporary folder is on no disk")
    service, path = PostgreSQL(workspace), workspace / "recording.dwell"
    command = [word for word in service.prepare() if word != "-F"]
    recorder = spawn(moved_dwell, "record", "-o", path, *command, cwd=workspace, **as_nobody())
    wait_until(lambda: run(*psql(service), "-c", "SELECT 1", status=None).returncode == 0)
    commits = """DO $$ DECLARE until timestamptz := clock_timestamp() + '1s'; made int := 0; BEGIN
        WHILE clock_timestamp() < until OR made < 1000 LOOP
            INSERT INTO t VALUES (0, ''); COMMIT; made := made + 1;
        END LOOP;
    END $$"""
    run(*psql(service), "-c", commits)
    recorder.send_signal(service.stop_signal)
    recorder.communicate(timeout=60)

    flushing = folded("-wait", "-tagfocus=on=/data/pg_wal/0+1", "-focus=^PortalRun$", path)
    assert flushing.whole.through("XLogFlush").ms > 0.8 * flushing.ms > 10
    kinds = by_tag(path, "wait", "-wait", "-focus=^XLogFlush$", "-tagignore=wait=runqueue")
    assert kinds["disk"] > 0.9 * kinds.total()
    report = pprof("-top", "-wait", path).stdout
    assert "Left out" in report and "XLogFlush" in report and "AutoVacLauncherMain" not in report


@pytest.mark.alone
def test_redis_in_debug_sleep(spawn, workspace, moved_dwell, perf_events):
    service, path = Redis(workspace), workspace / "recording.dwell"
    command = *service.prepare(), "--enable-debug-command", "yes"
    recorder = spawn(moved_dwell, "record", "-o", path, *command, cwd=workspace, **as_nobody())
    client = tool("redis-cli"), "-s", service.socket
    wait_until(lambda: run(*client, "PING", status=None).stdout == "PONG\n")
    run(*client, "DEBUG", "SLEEP", "0.5")
    run(*client, "SHUTDOWN")
    recorder.communicate(timeout=60)

    assert folded("-wait", "-tagfocus=wait=sleep", path).whole.through("debugCommand").ms == about(
        500, 0.02
    )
    first = re.search(r"\n\n(.*)", run(SANITIZED, "waits", path).stdout)[1]
    assert first.endswith("sleep, in debugCommand")


@pytest.mark.alone
@pytest.mark.parametrize("denied", [False, True], ids=["perf", "denied"])
def test_make_with_jobs(workspace, moved_dwell, build, perf_events, denied):
    (workspace / "Makefile").write_text("all: a b c d\na b c d:\n\t@sleep 0.3 | cat\n")
    dwell = [build("deny_perf.c"), moved_dwell] if denied else [moved_dwell]
    run(*dwell, "record", tool("make"), "-j2", cwd=workspace, **as_nobody())
    path = workspace / "recording.dwell"

    def longest_of(process):
        return by_tag(path, "wait", "-wait", f"-tagfocus=process=^{process}$").most_common(1)[0]

    assert longest_of("sleep") == ("sleep", about(4 * 300 * MS, 0.05))
    assert longest_of("cat") == ("pipe", about(4 * 300 * MS))
    assert longest_of("sh") == ("child", about(4 * 300 * MS))
    assert folded("-wait", "-tagfocus=process=^make$", path).whole.ms > 580
    assert len({row["on"] for row in read_json("waits", path) if row["kind"] == "pipe"}) >= 4
