"""Real servers, how to start them, and clients whose questions each have one right answer."""

import abc
import base64
import contextlib
import http.client
import json
import pathlib
import re
import signal
import socket
import struct
import subprocess
import urllib.parse
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import BinaryIO

from bench.ordinary_user import Command, start

PATIENCE = 60  # seconds
QUESTIONS = 12

Ask = Callable[[int], bytes]


class Service(abc.ABC):
    """Its files are in a folder that any user can write to."""

    name: str
    program: str
    handler: str  # a function that requests pass through
    stop_signal = signal.SIGTERM
    stop_status = 0

    def __init__(self, folder: pathlib.Path) -> None:
        self.folder = folder
        self.log = folder / "log"
        self.socket = folder / "socket"

    @abc.abstractmethod
    def prepare(self) -> Command:
        """Makes its files, and gives its command."""

    @abc.abstractmethod
    def connect(self) -> AbstractContextManager[Ask]:
        """Gives a function that asks a question, by its number, and raises if it is refused."""

    def serving_process(self, main: int) -> int:
        return main

    def open_socket(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(PATIENCE)
        try:
            connection.connect(str(self.socket))
        except OSError:
            connection.close()
            raise
        return connection


def children_of(pid: int) -> list[int]:
    return [int(n) for n in pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@contextlib.contextmanager
def http_client(opened: socket.socket, target_of: Callable[[int], str]) -> Iterator[Ask]:
    def ask(number: int) -> bytes:
        connection.request("GET", target_of(number), headers={"Accept-Encoding": "gzip"})
        reply = connection.getresponse()
        body = reply.read()
        if reply.status != 200:
            raise ConnectionError(f"status {reply.status}: {body!r}")
        return body

    with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = opened
        connection.auto_open = False
        yield ask


class Nginx(Service):
    name = "nginx"
    program = "/usr/sbin/nginx"
    handler = "ngx_http_core_run_phases"
    stop_signal = signal.SIGQUIT

    def prepare(self) -> Command:
        for number in range(QUESTIONS):
            lines = (f"{line * number}\n" for line in range(2000))
            (self.folder / f"{number}.txt").write_text("".join(lines))
        modules = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (self.folder / "nginx.conf").write_text(
            "daemon off; worker_processes 1; pid nginx.pid; error_log stderr; events {}\n"
            "http { access_log off; gzip on; gzip_types *;\n"
            + "".join(f"{module}_temp_path {module};\n" for module in modules)
            + f"server {{ listen unix:{self.socket}; root {self.folder}; }} }}\n"
        )
        return [self.program, "-e", "stderr", "-p", self.folder, "-c", "nginx.conf"]

    def connect(self) -> AbstractContextManager[Ask]:
        return http_client(self.open_socket(), lambda number: f"/{number}.txt")

    def serving_process(self, main: int) -> int:
        return children_of(main)[0]


class Redis(Service):
    name = "Redis"
    program = "/usr/bin/redis-server"
    handler = "processCommand"
    SCRIPT = """
        local key = 'scores' .. ARGV[1]
        redis.call('DEL', key)
        for i = 1, 60 do redis.call('ZADD', key, i * ARGV[1] % 61, string.rep(i, 100)) end
        return table.concat(redis.call('ZRANGE', key, 0, -1))
    """

    def prepare(self) -> Command:
        return [self.program, "--port", "0", "--unixsocket", self.socket, "--save", ""]

    @contextlib.contextmanager
    def connect(self) -> Iterator[Ask]:
        def ask(number: int) -> bytes:
            words = ["EVAL", self.SCRIPT, "0", str(number)]
            request = f"*{len(words)}\r\n" + "".join(f"${len(w)}\r\n{w}\r\n" for w in words)
            connection.sendall(request.encode())
            heading = replies.readline()
            if not heading.startswith(b"$"):
                raise ConnectionError(repr(heading))
            return replies.read(int(heading[1:]) + 2)

        with self.open_socket() as connection, connection.makefile("rb") as replies:
            yield ask


class PostgreSQL(Service):
    """Each connection is a new process, forked from the one that dwell attaches to."""

    name = "PostgreSQL"
    program = str(
        max(pathlib.Path("/usr/lib/postgresql").glob("*/bin/postgres"), default="postgres")
    )
    handler = "PortalRun"
    stop_signal = signal.SIGINT
    PROTOCOL_3_0 = 3 << 16
    TABLE = "CREATE TABLE t AS SELECT n, md5(n::text) AS word FROM generate_series(1, 500) AS n;\n"
    QUERY = """
        BEGIN;
        INSERT INTO t VALUES (-1, 'question {0}');
        SELECT md5(string_agg(upper(word), '' ORDER BY word)) FROM t WHERE n % 12 <> {0};
        ROLLBACK
    """

    def prepare(self) -> Command:
        self.socket = self.folder / ".s.PGSQL.5432"
        data = self.folder / "data"
        initdb = pathlib.Path(self.program).with_name("initdb")
        steps: list[Command] = [
            [initdb, "--no-sync", "--no-locale", "--auth=trust", "--username=dwell", data],
            [self.program, "--single", "-F", "-D", data, "postgres"],
        ]
        for step in steps:
            with start(step, self.folder, stdin=subprocess.PIPE, output=subprocess.PIPE) as process:
                said = process.communicate(self.TABLE.encode())[0]
            if process.returncode:
                raise RuntimeError(said.decode())
        return [self.program, "-F", "-D", data, "-k", self.folder, "-h", "", "-p", "5432"]

    @staticmethod
    def read_rows(replies: BinaryIO) -> bytes:
        """Reads messages up to ReadyForQuery, and gives the DataRows and CommandCompletes."""
        rows = b""
        while len(heading := replies.read(5)) == 5:
            kind, length = struct.unpack("!cI", heading)
            body = replies.read(length - 4)
            if kind == b"E":
                raise ConnectionError(repr(body))
            if kind == b"Z":
                return rows
            if kind in b"DC":
                rows += body
        raise ConnectionError("the server hung up")

    @contextlib.contextmanager
    def connect(self) -> Iterator[Ask]:
        def send(kind: bytes, body: bytes) -> None:
            connection.sendall(kind + struct.pack("!I", len(body) + 4) + body)

        def ask(number: int) -> bytes:
            send(b"Q", self.QUERY.format(number).encode() + b"\0")
            return self.read_rows(replies)

        with self.open_socket() as connection, connection.makefile("rb") as replies:
            send(b"", struct.pack("!I", self.PROTOCOL_3_0) + b"user\0dwell\0database\0postgres\0\0")
            self.read_rows(replies)
            yield ask
            send(b"X", b"")


class Prometheus(Service):
    name = "Prometheus"
    program = "/usr/bin/prometheus"
    handler = "github.com/prometheus/prometheus/promql.(*Engine).exec"

    def prepare(self) -> Command:
        (self.folder / "prometheus.yml").write_text("{}\n")
        return [
            self.program,
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--web.listen-address=127.0.0.1:0",
        ]

    def connect(self) -> AbstractContextManager[Ask]:
        def target_of(number: int) -> str:
            query = f"sum_over_time(vector(time() % {number + 2})[5m:1s])"
            values = {"query": query, "start": 1000, "end": 1100, "step": 1}
            return "/api/v1/query_range?" + urllib.parse.urlencode(values)

        port = re.search(r'"Listening on" address=127.0.0.1:(\d+)', self.log.read_text())
        if not port:
            raise ConnectionError("it has not said where it listens")
        opened = socket.create_connection(("127.0.0.1", int(port[1])), PATIENCE)
        return http_client(opened, target_of)


class Caddy(Service):
    name = "Caddy"
    program = "/usr/bin/caddy"
    handler = "github.com/caddyserver/caddy/v2/modules/caddyhttp.(*Server).ServeHTTP"

    def prepare(self) -> Command:
        for number in range(QUESTIONS):
            lines = (f"{line * number}\n" for line in range(2000))
            (self.folder / f"{number}.txt").write_text("".join(lines))
        handlers = [
            {"handler": "encode", "encodings": {"gzip": {}}},
            {"handler": "file_server", "root": str(self.folder)},
        ]
        server = {"listen": [f"unix/{self.socket}"], "routes": [{"handle": handlers}]}
        settings = {"admin": {"disabled": True}, "apps": {"http": {"servers": {"files": server}}}}
        (self.folder / "caddy.json").write_text(json.dumps(settings))
        return ["env", f"HOME={self.folder}", self.program, "run", "--config", "caddy.json"]

    def connect(self) -> AbstractContextManager[Ask]:
        return http_client(self.open_socket(), lambda number: f"/{number}.txt")


class Etcd(Service):
    """Each question is a write, which goes through its log on disk, and then a read."""

    name = "etcd"
    program = "/usr/bin/etcd"
    handler = "go.etcd.io/etcd/etcdserver.(*EtcdServer).Put"
    stop_status = 128 + signal.SIGTERM  # it raises the signal again

    def prepare(self) -> Command:
        with contextlib.ExitStack() as held:
            ports = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
            self.port, peer_port = (port.getsockname()[1] for port in ports)
        client, peer = f"http://127.0.0.1:{self.port}", f"http://127.0.0.1:{peer_port}"
        return [
            self.program,
            "--quota-backend-bytes=100000000",  # it maps that much, and 10 GiB by default
            *("--data-dir=data", "--heartbeat-interval=20", "--election-timeout=100"),
            *(f"--listen-client-urls={client}", f"--advertise-client-urls={client}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
            f"--initial-cluster=default={peer}",
        ]

    @contextlib.contextmanager
    def connect(self) -> Iterator[Ask]:
        def post(method: str, **fields: str) -> bytes:
            encoded = {
                key: base64.b64encode(text.encode()).decode() for key, text in fields.items()
            }
            connection.request("POST", f"/v3/kv/{method}", json.dumps(encoded))
            reply = connection.getresponse()
            body = reply.read()
            if reply.status != 200:
                raise ConnectionError(f"status {reply.status}: {body!r}")
            return body

        def ask(number: int) -> bytes:
            post("put", key=f"key{number}", value=str(number) * 1000)
            return base64.b64decode(
                json.loads(post("range", key=f"key{number}"))["kvs"][0]["value"]
            )

        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        with contextlib.closing(connection):
            yield ask


SERVICES: list[type[Service]] = [Nginx, Redis, PostgreSQL, Prometheus]
GO_SERVICES: list[type[Service]] = [Prometheus, Etcd, Caddy]
