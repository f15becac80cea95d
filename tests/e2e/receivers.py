"""A back end on loopback, and strict readers of what each real one would be sent."""

import base64
import collections
import datetime
import email
import gzip
import http.server
import json
import re
import threading
import time
import urllib.parse

from support import OTEL_PYTHON, ROOT, run, tool

Post = collections.namedtuple("Post", "path query headers body time status")
HANG = 0
SAMPLE = 2  # the field of profile.proto
# Pyroscope's pkg/validation/limits.go. Sizes are unpacked.
PYROSCOPE_SAMPLES, PYROSCOPE_SIZE, PYROSCOPE_AGE = 16000, 4 << 20, 3600
PYROSCOPE_BURST, PYROSCOPE_RATE = 2 << 20, 4 << 20
COLLECTOR_BODY = 20 << 20  # confighttp's max_request_body_size
DATADOG_BODY = 25 << 20  # the trace agent's MaxRequestBytes


def fields_of(message):
    """The values of each field of a protobuf message that has only varints and bytes."""
    fields, at = collections.defaultdict(list), 0

    def varint():
        nonlocal at
        value = shift = 0
        while True:
            value, shift, at = value | (message[at] & 0x7F) << shift, shift + 7, at + 1
            if message[at - 1] < 0x80:
                return value

    while at < len(message):
        key, value = varint(), varint()
        if key & 7 == 2:
            value, at = message[at : at + value], at + value
        fields[key >> 3].append(value)
    return fields


class Receiver(http.server.ThreadingHTTPServer):
    """Gives the `replies` in turn, each a status or (status, headers, body), and then `usual`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.posts, self.replies, self.usual = [], [], 200
        self.closing = threading.Event()
        self.greatest_age = PYROSCOPE_AGE
        self.allowance, self.allowed_at = PYROSCOPE_BURST, time.monotonic()
        threading.Thread(target=self.serve_forever, args=[0.02]).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def refusal(self, path, query, body):
        """What the real service would answer by default, if not success."""
        if path != "/ingest":
            limit = COLLECTOR_BODY if path.endswith("/v1/traces") else DATADOG_BODY
            return (413, {}, b"request body too large") if len(body) > limit else None
        profile = gzip.decompress(body)
        if len(profile) > PYROSCOPE_SIZE:
            return 400, {}, b"the profile exceeds the size limit"
        if len(fields_of(profile)[SAMPLE]) > PYROSCOPE_SAMPLES:
            return 400, {}, b"the profile exceeds the samples count limit"
        if int(query["from"]) < time.time() - self.greatest_age:
            return 400, {}, b"profile is outside of ingestion window"
        now = time.monotonic()
        earned = (now - self.allowed_at) * PYROSCOPE_RATE
        self.allowance, self.allowed_at = min(self.allowance + earned, PYROSCOPE_BURST), now
        if len(profile) > self.allowance:
            return 429, {}, b"push rate limit exceeded"
        self.allowance -= len(profile)
        return None

    def at(self, path):
        return [post for post in self.posts if post.path == path and post.status == 200]


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        url = urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query))
        reply = self.server.replies.pop(0) if self.server.replies else self.server.usual
        if reply == 200:
            reply = self.server.refusal(url.path, query, body) or reply
        status, headers, answer = reply if isinstance(reply, tuple) else (reply, {}, b"")
        self.server.posts.append(
            Post(url.path, query, self.headers, body, time.monotonic(), status)
        )
        if status == HANG:
            self.server.closing.wait()
            self.close_connection = True
            return
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(answer)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    def do_CONNECT(self):
        """As a proxy, it only notes where it was asked to go."""
        self.server.posts.append(Post(self.path, {}, self.headers, b"", time.monotonic(), 403))
        self.send_error(403)

    def log_message(self, *arguments):
        pass


def pyroscope_series(post):
    """The service and labels, by the rules of Pyroscope's parser."""
    assert post.query["format"] == "pprof" and int(post.query["from"]) < int(post.query["until"])
    assert abs(int(post.query["until"]) - time.time()) < 600
    service, labels = re.fullmatch(r"([-\w./]+)\{([^{}]*)\}", post.query["name"], re.A).groups()
    pairs = [re.fullmatch(r"([a-zA-Z_]\w*)=([^=]+)", pair) for pair in labels.split(",") if pair]
    return service, dict(pair.groups() for pair in pairs)


def datadog_parts(post):
    """The event, with its times and tags parsed, and the files that it names."""
    head = f"Content-Type: {post.headers['Content-Type']}\r\n\r\n".encode()
    message = email.message_from_bytes(head + post.body)
    assert message.get_content_type() == "multipart/form-data" and not message.defects
    parts = {part.get_filename(): part for part in message.get_payload()}
    assert parts["event.json"].get_param("name", header="Content-Disposition") == "event"
    assert parts["event.json"].get_content_type() == "application/json"
    files = {name: part.get_payload(decode=True) for name, part in parts.items()}
    event = json.loads(files.pop("event.json"))
    assert event["version"] == "4" and sorted(event["attachments"]) == sorted(files)
    for key in ("start", "end"):
        event[key] = datetime.datetime.fromisoformat(event[key])
    assert event["start"] < event["end"]
    event["tags"] = dict(tag.partition(":")[::2] for tag in event["tags_profiler"].split(","))
    return event, files


def attributes_of(message):
    pairs = [(pair["key"], *pair["value"].values()) for pair in message.get("attributes", [])]
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def otlp_spans(posts):
    """Each span, with its attributes and its resource's as dictionaries."""
    lines = []
    for post in posts:
        assert post.headers["Content-Type"] == "application/x-protobuf"
        is_gzipped = post.headers["Content-Encoding"] == "gzip"
        lines.append(base64.b64encode(gzip.decompress(post.body) if is_gzipped else post.body))
    decoder = ROOT / "tests/viewers/otlp.py"
    output = run(tool(OTEL_PYTHON), decoder, input=b"\n".join(lines), text=False).stdout
    spans = []
    for line in output.splitlines():
        [resource] = json.loads(line)["resourceSpans"]
        [scope] = resource["scopeSpans"]
        for span in scope["spans"]:
            trace, own = base64.b64decode(span["traceId"]), base64.b64decode(span["spanId"])
            assert (len(trace), len(own)) == (16, 8) and any(trace) and any(own)
            span["duration"] = int(span["endTimeUnixNano"]) - int(span["startTimeUnixNano"])
            assert (
                span["duration"] >= 0
                and abs(int(span["endTimeUnixNano"]) / 1e9 - time.time()) < 600
            )
            span["attributes"] = attributes_of(span)
            spans.append({**span, "resource": attributes_of(resource["resource"])})
    assert len({span["spanId"] for span in spans}) == len(spans)
    return spans
