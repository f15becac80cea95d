"""Loopback never goes through a proxy, and other hosts do as the environment says."""

import http.server
import os
import pathlib
import socket
import socketserver
import threading
import time

import pytest

from profile_maker import make_profile
from support import DWELL, SANITIZED, pprof, run

# A label of over 63 bytes fits in no DNS query, so without a proxy this fails on the spot.
REMOTE = "r" * 64 + ".invalid"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.targets.append(self.path)
        self.server.credentials.append(self.headers["Authorization"])
        location = self.server.redirections.get(self.path)
        time.sleep(self.server.delay)
        body = b"moved" if location else make_profile(("main;work", 7))
        self.send_response(302 if location else 200)
        if location:
            self.send_header("Location", location)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def listen():
    """Starts servers that answer every request, and so stand for a proxy too."""
    servers = []

    def start(address=("127.0.0.1", 0), family=socket.AF_INET):
        kind = type("Server", (socketserver.ThreadingTCPServer,), {"address_family": family})
        server = kind(address, Handler)
        server.port = server.server_address[1]
        server.targets, server.credentials, server.redirections, server.delay = [], [], {}, 0
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def proxy(listen, monkeypatch):
    server = listen()
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.port}")
    return server


def is_fetched(url):
    return pprof("-folded", url).stdout == "main;work 7\n"


@pytest.mark.parametrize(
    "host, address",
    [
        *[(name, "127.0.0.1") for name in ("localhost", "LocalHost", "shop.localhost", "0.0.0.0")],
        *[(name, "127.0.0.1") for name in ("127.1", "2130706433", "0x7f.1", "0177.0.0.1", "0")],
        ("user:password@127.0.0.1", "127.0.0.1"),
        ("127.9.8.7", "127.9.8.7"),
        ("[::ffff:127.0.0.1]", "127.0.0.1"),
        ("[::ffff:7f00:1]", "127.0.0.1"),
        *[(name, "::1") for name in ("[::1]", "[0:0:0:0:0:0:0:1]", "[::]")],
    ],
)
def test_every_spelling_of_loopback(listen, proxy, host, address):
    try:
        listen(("::1", 0), socket.AF_INET6) if "[" in host else None
    except OSError:
        pytest.skip("there is no IPv6")
    server = listen((address, 0), socket.AF_INET6 if ":" in address else socket.AF_INET)
    assert is_fetched(f"http://{host}:{server.port}/p")
    assert (server.targets, proxy.targets) == (["/p"], [])


def test_names_that_the_hosts_file_gives_to_loopback(listen, proxy):
    lines = pathlib.Path("/etc/hosts").read_text().splitlines()
    for address, *names in filter(None, (line.split("#")[0].split() for line in lines)):
        if address.startswith("127.") and names:
            assert is_fetched(f"http://{names[-1]}:{listen((address, 0)).port}/p")
    assert not proxy.targets


@pytest.mark.parametrize("variable", ["http_proxy", "all_proxy", "ALL_PROXY"])
def test_uploads_and_fetch(listen, proxy, monkeypatch, tmp_path, variable):
    address = os.environ["http_proxy"]
    monkeypatch.delenv("http_proxy")
    monkeypatch.setenv(variable, address)
    monkeypatch.setenv("DD_API_KEY", "key")
    monkeypatch.setenv("DWELL_SECRET", "s" * 32)
    local, agent = listen(), listen(str(tmp_path / "agent"), socket.AF_UNIX)

    def send_to(url):
        run(DWELL, "record", f"--pyroscope={url}", f"--datadog={url}", "true")
        run(SANITIZED, "fetch", f"{url}/signed", status=None)

    def paths(server):
        return sorted({target.split("?")[0] for target in server.targets})

    send_to(f"http://localhost:{local.port}")
    run(DWELL, "record", f"--datadog=unix://{tmp_path}/agent", "true")
    assert paths(local) == ["/ingest", "/profiling/v1/input", "/signed"]
    assert (paths(agent), paths(proxy)) == (["/profiling/v1/input"], [])
    send_to(f"http://{REMOTE}")
    assert paths(proxy) == [f"http://{REMOTE}{path}" for path in paths(local)]


@pytest.mark.parametrize("host", [REMOTE, f"localhost.{REMOTE}", f"127.0.0.1.{REMOTE}"])
def test_other_hosts_use_the_proxy(proxy, host):
    assert is_fetched(f"http://{host}/p") and proxy.targets == [f"http://{host}/p"]


@pytest.mark.parametrize("variable", ["no_proxy", "NO_PROXY"])
def test_no_proxy_is_honoured(listen, proxy, monkeypatch, variable):
    monkeypatch.setenv(variable, f"a.{REMOTE}")
    assert "resolve" in pprof("-top", f"http://a.{REMOTE}/p", status=1).stderr
    assert is_fetched(f"localhost:{listen().port}/p") and is_fetched(f"http://b.{REMOTE}/p")
    assert proxy.targets == [f"http://b.{REMOTE}/p"]


def test_each_redirection_is_judged_anew(listen, proxy):
    local = listen()
    local.redirections = {"/1": f"http://{REMOTE}/2", "/3": "4 a"}
    proxy.redirections = {f"http://{REMOTE}/2": f"http://localhost:{local.port}/3"}
    assert is_fetched(f"localhost:{local.port}/1")
    assert (local.targets, proxy.targets) == (["/1", "/3", "/4%20a"], [f"http://{REMOTE}/2"])


def test_a_password_follows_redirections_within_its_origin(listen):
    first, second = listen(), listen()
    first.redirections = {
        "/1": "/2",
        "/2": f"http://localhost:{first.port}/3",
        "/3": f"http://localhost:{second.port}/4",
    }
    assert is_fetched(f"http://a:b@localhost:{first.port}/1")
    assert (first.credentials, second.credentials) == (["Basic YTpi"] * 3, [None])


def test_redirections_are_bounded(listen, saved):
    server = listen()
    server.redirections = {"/loop": "/loop", "/file": f"file://{saved('main 1')}"}
    assert "redirects" in pprof("-top", f"localhost:{server.port}/loop", status=1).stderr
    assert '"file"' in pprof("-top", f"localhost:{server.port}/file", status=1).stderr
    server.delay = 0.3
    slow = pprof("-top", "-timeout=1", f"localhost:{server.port}/loop", status=1)
    assert "timed out after 1s" in slow.stderr
