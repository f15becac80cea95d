"""Python with known shares of its time. The first argument names a function to run."""

import hashlib
import sys
import threading
import time
import zlib

DATA = bytes(range(256)) * 40


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(2000):
            pass


def heavy():
    spin(0.003)


def light():
    spin(0.001)


def recurse(depth):
    return recurse(depth - 1) if depth else spin(0.002)


def produce():
    for _ in range(2):
        spin(0.001)
        yield


def consume():
    for _ in produce():
        pass


def squeeze():
    return zlib.compress(DATA * 30)  # the line of squeeze


def archive():
    return sorted([1], key=lambda _: squeeze())


def größe_測():
    spin(0.001)


def split(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        heavy()
        light()
        recurse(40)
        consume()
        archive()
        größe_測()


def call(function):
    return function(DATA)


def digest():
    return call(hashlib.sha256)


def checksum():
    return call(zlib.adler32)


def brief(seconds):
    """Calls of microseconds. Its two callees have frames of one size, and share a third."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(100):
            digest()
            checksum()


def first(seconds):
    spin(seconds * 0.75)


def second(seconds):
    spin(seconds * 0.25)


def threads(seconds):
    started = [threading.Thread(target=work, args=(seconds,)) for work in (first, second)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def nap():
    time.sleep(0.2)


def serve(_):
    """Until its input ends."""
    threading.Thread(target=split, args=(1000,), daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()


def keep():
    return bytearray(30 << 20)  # the line of keep


def allocate(_):
    nap()
    return keep()


def matrix():
    import numpy

    return numpy.ones(8 << 20)  # the line of matrix


def numeric(_):
    return matrix()


def deep(seconds, depth=400):
    """More calls of the interpreter's loop than a sample's copy of the stack holds."""
    return list(map(deep, [seconds], [depth - 1])) if depth else spin(seconds)


def generated(seconds):
    """Each code object takes the place of the one before."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for name, callee in (("hashes", "digest"), ("sums", "checksum")):
            scope = dict(globals())
            exec(f"def {name}():\n for _ in range(50): {callee}()\n{name}()", scope)
            scope.clear()


if __name__ == "__main__":
    result = globals()[sys.argv[1]](float(sys.argv[2]))
