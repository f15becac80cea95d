"""`dwell fetch`: what it sends, and what it makes of the reply."""

import collections
import http.server
import json
import re
import socket
import threading
import time

import pytest

from http_protocol import HEADER, HOSTILE_TEXT, SECRET, make_token, start_service, with_secret
from support import DWELL, SANITIZED, SYSROOTS, run, tool, unavailable

Received = collections.namedtuple("Received", "method target headers body")
CONTROL_CHARACTER = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")
PROFILE = {
    "v": 1,
    "id": 7,
    "name": "GET /made%25up",
    "ns": 9_000_000,
    "unaccounted": 1_000_000,
    "timings": [["sql", 2, 8_000_000, 8_000_000]],
    "spans": [
        [0, 500_000, 3_000_000, 3_000_000, 0, 0, 0, [["query", "SELECT %22first%22", 0]]],
        [0, 4_000_000, 5_000_000, 5_000_000, 0, 0, 0, [["query", "SELECT second", 0]]],
    ],
    "notes": [],
    "cut": {"timings": 0, "spans": 0, "notes": 0},
}


def reply_with(profile, status="200 OK", extra=""):
    header = "" if profile is None else f"{HEADER}: {profile}\r\n"
    return f"HTTP/1.1 {status}\r\n{extra}{header}Content-Length: 4\r\n\r\nbody".encode("latin-1")


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.received.append(Received(self.command, self.path, self.headers, body))
        self.server.may_answer.wait()
        self.wfile.write(self.server.reply)
        self.close_connection = True

    do_GET = do_POST = do_PUT = do_DELETE = answer


class Mock(http.server.HTTPServer):
    """Keeps what it receives, and answers with the bytes in `reply`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received = []
        self.reply = reply_with(json.dumps(PROFILE))
        self.may_answer = threading.Event()
        self.may_answer.set()


@pytest.fixture
def mock():
    with Mock() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.may_answer.set()
        server.shutdown()


@pytest.fixture
def service(build, spawn):
    return start_service(build, spawn)[0]


def fetch(*arguments, secret=SECRET, **options):
    result = run(SANITIZED, "fetch", *arguments, env=with_secret(secret), text=False, **options)
    # Decoded here, as text mode would turn a carriage return into a line feed.
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert not CONTROL_CHARACTER.search(result.stdout + result.stderr)
    assert SECRET not in result.stdout + result.stderr
    return result


def is_signed(request):
    token = request.headers[HEADER]
    _, moment, nonce, _ = token.split(":")
    expected = make_token(request.target, request.method, nonce=nonce, moment=moment)
    return token == expected and abs(int(moment) - time.time()) < 30


def test_totals_and_a_waterfall(mock):
    printed = fetch(mock.url).stdout
    assert "GET /made%up" in printed and "unaccounted" in printed
    assert re.search(r"(?=.*\bsql\b)(?=.*\b2\b)(?=.*\b8(\.0+)? ?ms)", printed)
    assert re.search(r"SELECT \\?\"first\\?\".*SELECT second", printed, re.S)


def test_json(mock):
    profile = json.loads(fetch("--json", mock.url).stdout)
    assert profile.items() >= {"id": 7, "name": "GET /made%up", "duration_ns": 9_000_000}.items()
    [timing] = profile["timings"]
    expected = {"name": "sql", "count": 2, "total_ns": 8_000_000, "self_ns": 8_000_000}
    assert timing.items() >= expected.items()


def test_a_real_service(service, tmp_path):
    printed = fetch("-o", tmp_path / "body", "-X", "PUT", f"{service}/page?q=a%20b").stdout
    assert all(text in printed for text in ("a page", "render", "sql", "SELECT 1"))
    assert (tmp_path / "body").read_text() == "served\n"
    assert "served" not in printed


def test_a_cut_profile_says_so(service):
    printed = fetch(f"{service}/large").stdout
    assert "slowest" in printed and "(other)" in printed
    assert re.search(r"\b(2,?9\d\d|3,?000) (\w+ )?spans", printed)


def test_refused_is_told_from_no_profiling(build, spawn, service):
    refused = fetch(service, secret="another", status=1)
    assert "refused" in refused.stderr and "no profiling" not in refused.stderr
    off = fetch(start_service(build, spawn, secret=None)[0], status=1)
    assert "no profiling" in off.stderr and "refused" not in off.stderr
    assert refused.stdout == off.stdout == ""


def test_text_stays_text_in_the_terminal(service, saved):
    arguments = ("--data-binary", f"@{saved(HOSTILE_TEXT)}", f"{service}/note")
    printed = fetch(*arguments).stdout
    assert "Set-Cookie" in printed and not re.search(r"^\s*Set-Cookie", printed, re.MULTILINE)
    assert (
        json.loads(run(SANITIZED, "fetch", "--json", *arguments, env=with_secret()).stdout)["name"]
        == HOSTILE_TEXT
    )


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_the_secret_from_a_file(mock, saved, ending):
    fetch("--secret-file", saved(SECRET + ending), mock.url, secret="not this one")
    [request] = mock.received
    assert is_signed(request)


def test_misuse_sends_nothing(mock, saved, tmp_path):
    for arguments in [(), (mock.url, mock.url), ("--secret", SECRET, mock.url), (mock.url, "-X")]:
        fetch(*arguments, status=2)
    for secret in (None, ""):
        result = fetch(mock.url, secret=secret, status=None)
        assert result.returncode in (1, 2) and "DWELL_SECRET" in result.stderr
    missing = tmp_path / "missing"
    for arguments, status in [(("--secret-file", missing), 1), (("-d", f"@{missing}"), 2)]:
        assert str(missing) in fetch(*arguments, mock.url, status=status).stderr
    assert fetch("--secret-file", saved(""), mock.url, status=None).returncode in (1, 2)
    assert "a space" in fetch("--secret-file", saved(f"{SECRET} \n"), mock.url, status=1).stderr
    assert mock.received == []


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        ("-X", "DELETE"),
        ("--request", "PUT", "--data", "a=1"),
        ("-X", "GET", "-d", "a=1"),
        ("-d", ""),
        ("-d", "a=1", "-d", "b=2 3", "--data-raw", "@c"),
        ("-d", "@lines"),
        ("-d", "@-"),
        ("--data-binary", "@bytes"),
        ("--data-binary", "a\nb", "-H", "Content-Type: application/json"),
        ("-H", "X-One: 1", "--header", "X-One: 2", "-H", "Accept:", "-H", "X-Empty;"),
        ("-H", "Host: shop.test"),
    ],
    ids=" ".join,
)
def test_it_sends_what_curl_sends(mock, tmp_path, arguments):
    (tmp_path / "lines").write_bytes(b"a=1\r\n&b=2\n")
    (tmp_path / "bytes").write_bytes(bytes(range(256)))
    options = {"cwd": tmp_path, "input": b"from\nstandard input\n"}
    run(tool("curl"), "-q", *arguments, f"{mock.url}/path?q=1", text=False, **options)
    fetch(*arguments, f"{mock.url}/path?q=1", **options)

    def comparable(request):
        headers = [
            item for item in request.headers.items() if item[0] not in ("User-Agent", HEADER)
        ]
        return request._replace(headers=sorted(headers))

    from_curl, from_dwell = mock.received
    assert comparable(from_dwell) == comparable(from_curl)
    assert is_signed(from_dwell)


def test_it_signs_the_target_that_it_sends(mock):
    endings = [
        "",
        "?q=1",
        "/a?",
        "/a/../b/./c",
        "/a%2fb%2F?q=%7e+x",
        "/a#part",
        "/a//b",
        "/\xe9?\xe9",
    ]
    for ending in endings:
        fetch(mock.url + ending)
    assert len(mock.received) == len(endings)
    for request in mock.received:
        as_sent = request.target.encode("latin-1").decode()
        assert is_signed(request._replace(target=as_sent)), as_sent
    assert len({request.headers[HEADER].split(":")[2] for request in mock.received}) == len(endings)


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_not_followed(mock, status):
    mock.reply = reply_with(None, f"{status} Moved", f"Location: {mock.url}/elsewhere\r\n")
    assert str(status) in fetch("-d", "a=1", f"{mock.url}/here", status=1).stderr
    assert [request.target for request in mock.received] == ["/here"]


@pytest.mark.parametrize(
    "reply, status",
    [
        (reply_with(json.dumps(PROFILE), "500 Failed"), 0),
        (reply_with("refused"), 1),
        (reply_with(None, "503 Busy", "Retry-After: 0\r\n"), 1),
        (reply_with(None, "401 Who", 'WWW-Authenticate: Basic realm="shop"\r\n'), 1),
        (b"", 1),
        (b"not HTTP\r\n\r\n", 1),
    ],
    ids=["500", "refused", "503", "401", "silence", "noise"],
)
def test_it_sends_once_whatever_comes_back(mock, reply, status):
    mock.reply = reply
    result = fetch("-d", "pay=1", mock.url, status=status)
    assert result.stdout if status == 0 else result.stderr
    assert [(request.method, request.body) for request in mock.received] == [("POST", b"pay=1")]


def test_only_the_last_replys_headers_count_and_may_be_folded(mock):
    interim = f"HTTP/1.1 103 Early Hints\r\n{HEADER}: refused\r\n\r\n".encode()
    folded = json.dumps(PROFILE).replace(' "id"', '\r\n\t"id"')
    mock.reply = interim + reply_with(
        None, extra=f"{HEADER}-Not: x\r\n{HEADER.lower()}:{folded}\r\n"
    )
    assert json.loads(fetch("--json", mock.url).stdout)["id"] == 7


def test_the_oldest_libcurl(mock):
    folder = SYSROOTS / "curl7.81/lib"
    if not (folder / "libcurl.so.4").exists():
        unavailable("conda-forge's libcurl=7.81")
    environment = {**with_secret(SECRET), "LD_LIBRARY_PATH": str(folder), "LD_DEBUG": "files"}
    result = run(DWELL, "fetch", "--json", mock.url, env=environment)
    assert json.loads(result.stdout)["id"] == 7 and f"init: {folder}/libcurl.so.4" in result.stderr
    mock.reply = reply_with(None, "302 Moved", "Location: file:///etc/passwd\r\n")
    assert "not supported" in run(DWELL, "top", mock.url, env=environment, status=1).stderr
    mock.reply = reply_with(None, extra=f"Filler: {'x' * 1000}\r\n" * 1100)
    assert "limit of 1 MiB" in run(DWELL, "top", mock.url, env=environment, status=1).stderr


def test_max_time(mock):
    mock.may_answer.clear()
    assert re.search("(?i)time", fetch("--max-time", "0.3", mock.url, status=1).stderr)
    assert len(mock.received) <= 1


def test_nobody_listens():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        errors = fetch(f"http://127.0.0.1:{reserved.getsockname()[1]}/", status=1).stderr
    assert "connect" in errors.lower() and "no profiling" not in errors


def test_only_http_is_spoken(saved):
    result = fetch(f"file://{saved('private')}", status=None)
    assert result.returncode in (1, 2) and "private" not in result.stdout + result.stderr


def test_a_later_version_may_add_to_the_profile(mock):
    usual = fetch(mock.url).stdout
    longer = {key: [[*row, "new"] for row in PROFILE[key]] for key in ("timings", "spans")}
    mock.reply = reply_with(json.dumps({**PROFILE, **longer, "new": {}}))
    mock.reply = mock.reply.replace(HEADER.encode(), HEADER.lower().encode())
    assert fetch(mock.url).stdout == usual


def test_a_header_that_is_no_profile_is_an_error(mock):
    whole = json.dumps(PROFILE)
    unknown_timing = json.dumps({**PROFILE, "spans": [[1, *PROFILE["spans"][0][1:]]]})
    for garbage in ["{", "[]", "{}", "7", "\x1b[2J\xff", "[" * 5000, whole[:-9], unknown_timing]:
        mock.reply = reply_with(garbage)
        result = fetch(mock.url, status=1)
        assert result.stdout == "" and "malformed" in result.stderr, garbage


def mutations(value, replacement):
    """Copies of a JSON value, each with one of its parts replaced."""
    yield replacement
    if isinstance(value, dict):
        for key, item in value.items():
            yield from ({**value, key: new} for new in mutations(item, replacement))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from (
                [*value[:at], new, *value[at + 1 :]] for new in mutations(item, replacement)
            )


@pytest.mark.parametrize(
    "replacement", [0, -(2**63), 2**63 - 1, [], "%1B[2J%00%FF%z%"], ids=str
)
def test_it_survives_a_wrong_value_anywhere(mock, replacement):
    for profile in mutations({**PROFILE, "spans": PROFILE["spans"][:1]}, replacement):
        mock.reply = reply_with(json.dumps(profile))
        result = fetch(mock.url, status=None)
        assert result.returncode in (0, 1) and len(result.stdout) < 10_000, profile
