"""What `dwell record --listen` serves, as Prometheus and pprof read it."""

import concurrent.futures
import http.client
import json
import re
import socket
import time
import urllib.parse

import pytest

from support import DWELL, LINKED, SANITIZED, Service, flat_rows, folded, run, tool, top_rows
from support import wait_until


def get(url, method="GET", **headers):
    parts = urllib.parse.urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    connection.request(method, f"{parts.path}?{parts.query}", headers=headers)
    reply = connection.getresponse()
    return reply.status, reply.read()


def served_url(process):
    for line in process.stderr:
        if found := re.search(r"serving .* at (http://\S+)", line):
            return found[1]
    raise AssertionError("it did not start serving")


@pytest.fixture
def listening(build, spawn, tmp_path):
    def start(*options, dwell=DWELL):
        program = build("long_running.c", *LINKED)
        process = spawn(dwell, "record", "--listen=0", *options, "--", program, cwd=tmp_path)
        return Service(process, tmp_path), served_url(process)

    return start


def test_pprof_pulls_all_allocations_and_what_is_in_use(listening, reference_pprof, tmp_path):
    service, url = listening("--heap=1", "--period=100ms")

    def blocks(path, *options):
        report = run(reference_pprof, "-top", *options, f"{url}/debug/pprof/{path}").stdout
        return re.search(r"Type: (\w+)", report)[1], top_rows(report)["keep_a_block"][0]

    service.do("keep 30", "free 10")
    assert blocks("heap", "-unit=B") == ("inuse_space", "20000B")
    service.do("keep 5")
    assert blocks("allocs", "-unit=B") == ("alloc_space", "35000B")
    assert blocks("heap", "-inuse_objects")[1] == "25"

    with concurrent.futures.ThreadPoolExecutor() as pool:
        change = pool.submit(get, f"{url}/debug/pprof/heap?seconds=2")
        time.sleep(1)
        service.do("keep 7", "free 3")
    (tmp_path / "change").write_bytes(change.result()[1])
    assert flat_rows("-alloc_objects", tmp_path / "change") == {"keep_a_block": "7"}
    assert flat_rows("-inuse_objects", tmp_path / "change") == {"keep_a_block": "4"}
    service.end()
    assert [path.name for path in tmp_path.glob("*.dwell")] == []


def test_pprof_pulls_just_the_seconds_that_it_asks_for(spawn, reference_pprof, tmp_path):
    command = tool("lua5.4"), "-e", "while true do end"
    process = spawn(DWELL, "record", "--listen=0", "--period=300ms", "-o", tmp_path, *command)
    url, pulled = served_url(process), tmp_path / "pulled"
    time.sleep(0.5)
    run(reference_pprof, "-proto", "-output", pulled, "-seconds=1", f"{url}/debug/pprof/profile")
    assert "Duration: 1s," in run(reference_pprof, "-top", pulled).stdout
    stacks = folded(pulled)
    assert 0 < stacks.through("lua_pcallk").ms <= stacks.ms <= 1300


def test_the_end_of_the_program_answers_those_that_wait(listening, saved):
    service, url = listening(dwell=SANITIZED)
    with concurrent.futures.ThreadPoolExecutor(17) as pool:
        pulls = [pool.submit(get, f"{url}/debug/pprof/profile?seconds=3600") for _ in range(17)]
        refused = next(concurrent.futures.as_completed(pulls)).result()
        assert refused == (503, b"16 profiles are being waited for already\n")
        service.end()
    answers = [pull.result() for pull in pulls if pull.result() != refused]
    assert [status for status, _ in answers] == [200] * 16
    assert "Type: cpu" in run(SANITIZED, "top", saved(answers[0][1])).stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_prometheus_scrapes_the_metrics(listening, spawn, tmp_path):
    odd = 'a "b"\\ ü'
    options = "--heap", "--service=shop", "--service-version=1.2", f"--tag=my.zone={odd}"
    service, url = listening(*options, "--period=1s", "-o", "pieces")
    target = {"job_name": "dwell", "static_configs": [{"targets": [url.removeprefix("http://")]}]}
    settings = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [target]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    address = f"127.0.0.1:{free_port()}"
    with open(tmp_path / "log", "w") as log:
        spawn(
            tool("prometheus"),
            f"--config.file={tmp_path}/prometheus.yml",
            f"--storage.tsdb.path={tmp_path}/data",
            f"--web.listen-address={address}",
            stderr=log,
        )

    def query(expression):
        try:
            status, body = get(f"http://{address}/api/v1/query?query={expression}")
        except ConnectionError:
            return []
        return json.loads(body)["data"]["result"] if status == 200 else []

    service.do("keep 500")
    wait_until(lambda: any(float(row["value"][1]) > 499 for row in query("dwell_allocs_total")))
    (allocations,) = query("dwell_allocs_total")
    assert 500 <= round(float(allocations["value"][1])) < 520
    wanted = {"service": "shop", "version": "1.2", "my_zone": odd, "process": "long_running"}
    assert wanted.items() <= allocations["metric"].items()
    assert query("dwell_threads")[0]["value"][1] == "1"
    assert query("dwell_cpu_user_seconds_total")
    service.end()


def test_it_refuses_what_it_cannot_answer(listening):
    service, url = listening("--cpu=off", "--metrics=off", dwell=SANITIZED)
    assert url.startswith("http://127.0.0.1:")
    assert get(f"{url}/metrics") == (404, b"this needs `dwell record --metrics=PERIOD`\n")
    assert get(f"{url}/debug/pprof/heap") == (404, b"this needs `dwell record --heap`\n")
    assert get(f"{url}/debug/pprof/profile")[0] == get(f"{url}/elsewhere")[0] == 404
    assert get(f"{url}/")[0] == get(f"{url}/", Host="localhost:1")[0] == 200
    assert get(f"{url}/", Host="shop.example")[0] == 403
    assert get(f"{url}/", "POST")[0] == 405
    taken = run(DWELL, "record", f"--listen={url.split(':')[-1]}", "echo", "ran", status=125)
    assert "Address already in use" in taken.stderr and not taken.stdout
    service.end()


@pytest.mark.parametrize(
    "options, message",
    [
        (["--listen=http"], "neither PORT nor HOST:PORT"),
        (["--listen=70000"], "neither PORT nor HOST:PORT"),
        (["--listen=0", "--tag=pid=1"], 'label "pid" is taken'),
        (["--listen=0", "--tag=a.b=1", "--tag=a_b=2"], 'label "a_b" is taken'),
    ],
)
def test_bad_options_start_nothing(options, message):
    result = run(SANITIZED, "record", *options, "echo", "ran", status=125)
    assert message in result.stderr and not result.stdout


def test_pprof_pulls_waits_and_wall_time(listening, reference_pprof, tmp_path):
    service, url = listening("--period=300ms")
    service.do("keep 1")
    time.sleep(0.3)  # for it to be back in its read
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pulled = pool.map(get, [f"{url}/debug/pprof/{name}?seconds=1" for name in ("wait", "wall")])
    for name, (_, body) in zip(["wait", "wall"], pulled):
        (tmp_path / name).write_bytes(body)
        assert f"Type: {name}" in run(reference_pprof, "-top", tmp_path / name).stdout
        assert folded("-tagfocus=wait=pipe", tmp_path / name).through("main").ms == 1000
        assert "pipe:[" not in run(reference_pprof, "-tags", tmp_path / name).stdout
    service.end()
