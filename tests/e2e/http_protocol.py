"""docs/http-protocol.md, implemented apart from dwell's own code, and a service to try it on."""

import hmac
import http.client
import json
import os
import secrets
import time
import urllib.parse

from support import INCLUDE, LINKED, TIMEOUT

HEADER = "X-Dwell-Profile"
SALT = b"dwell request profile v1"
SECRET = "only for tests: \N{SNOWMAN}"
HTTP_LINKED = (INCLUDE, "-ldwell-http", *LINKED)
HOSTILE_TEXT = 'a\r\nSet-Cookie: b=c\r\n\r\n"d\\" %0A, e;dur=9 \x1b[2J\x1b]0;f\x07\x9b\x7f \xe9'


def make_token(target, method="GET", secret=SECRET, age=0, nonce=None, moment=None):
    moment = moment or str(int(time.time()) - age)
    nonce = nonce or secrets.token_hex(16)
    key = hmac.digest(SALT, secret.encode(), "sha256")
    signature = hmac.digest(key, "\n".join([method, target, moment, nonce]).encode(), "sha256")
    return f"v1:{moment}:{nonce}:{signature.hex()}"


def with_secret(secret=SECRET):
    environment = {name: value for name, value in os.environ.items() if name != "DWELL_SECRET"}
    return environment if secret is None else {**environment, "DWELL_SECRET": secret}


def unescape(value):
    if isinstance(value, list):
        return [unescape(item) for item in value]
    if isinstance(value, dict):
        return {key: unescape(item) for key, item in value.items()}
    return urllib.parse.unquote(value) if isinstance(value, str) else value


class Reply:
    def __init__(self, response):
        self.status = response.status
        self.headers = response.headers
        self.body = response.read()

    @property
    def verdict(self):
        value = self.headers[HEADER]
        return "accepted" if value and value.startswith("{") else value or "ignored"

    @property
    def profile(self):
        return unescape(json.loads(self.headers[HEADER]))


def send(url, target, token=None, method="GET", body=None, headers=None):
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc, timeout=TIMEOUT)
    try:
        signed = {} if token is None else {HEADER: token}
        connection.request(method, target, body, {**signed, **(headers or {})})
        return Reply(connection.getresponse())
    finally:
        connection.close()


def send_signed(url, target, method="GET", **options):
    return send(url, target, make_token(target, method), method, **options)


def start_service(build, spawn, secret=SECRET, **options):
    """Starts tests/programs/http_service.c, and gives its workers' URLs."""
    arguments = [f"{name}={value}" for name, value in options.items()]
    process = spawn(build("http_service.c", *HTTP_LINKED), *arguments, env=with_secret(secret))
    urls = process.stdout.readline().split()
    assert urls, process.stderr.read()
    return urls
