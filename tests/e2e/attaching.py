"""What tests of attaching as an ordinary user need."""

import hashlib
import os
import pathlib

from support import unavailable


def require_permission_to_attach():
    scope = pathlib.Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and scope.read_text() != "0\n":
        unavailable("permission for an ordinary user to attach (kernel.yama.ptrace_scope=0)")


def program_code(pid):
    """A digest of the program's code as it is in memory, which hooks change."""
    program = os.readlink(f"/proc/{pid}/exe")
    digest = hashlib.sha1()
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for span, permissions, *_, name in map(str.split, maps):
            if "x" in permissions and name == program:
                start, end = (int(address, 16) for address in span.split("-"))
                digest.update(os.pread(memory.fileno(), end - start, start))
    return digest.hexdigest()
