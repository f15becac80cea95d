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


class Receiver(http.server.ThreadingHTTPServer):
    """Gives the `replies` in turn, each a status or (status, headers, body), and then `usual`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.posts, self.replies, self.usual = [], [], 200
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02]).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def at(self, path):
        return [post for post in self.posts if post.path == path and post.status == 200]


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        reply = self.server.replies.pop(0) if self.server.replies else self.server.usual
        status, headers, answer = reply if isinstance(reply, tuple) else (reply, {}, b"")
        url = urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query))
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
    event["tags"] = dict(tag.split(":", 1) for tag in event["tags_profiler"].split(","))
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
