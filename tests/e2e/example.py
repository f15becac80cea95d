"""Builds and runs the bookshop of examples/."""

from http_protocol import with_secret
from support import ROOT, TIMEOUT, cmake_build, run, tool, unavailable


def build_bookshop(folder, prefix, *options):
    if run(tool("pkg-config"), "libmicrohttpd", "sqlite3", status=None).returncode:
        unavailable("libmicrohttpd or SQLite")
    cmake_build(ROOT / "examples", folder, f"-DCMAKE_PREFIX_PATH={prefix}", *options)
    return folder / "bookshop"


class Shop:
    def __init__(self, spawn, *command):
        self.process = spawn(*command, 0, env=with_secret())
        self.url = self.process.stdout.readline().strip()
        assert self.url.startswith("http://127.0.0.1:"), self.process.stderr.read()

    def stop(self):
        self.process.terminate()
        errors = self.process.communicate(timeout=TIMEOUT)[1]
        assert self.process.returncode == 0, errors
        return errors
