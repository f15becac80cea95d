"""The two promises: what tests/released holds keeps working."""

import json
import re

import pytest

import recording_format as spec
from support import DWELL, PREFIX, PROCESSOR, ROOT, SANITIZED, commands, run, tool

RELEASED = ROOT / "tests/released"
RECORDINGS = RELEASED / "format-1"
# The compiler and its start-up files may bring these to any library.
ANYWHERE = """_ITM_deregisterTMCloneTable _ITM_registerTMCloneTable __cxa_finalize __gmon_start__
    __errno_location __stack_chk_fail memcmp memcpy memset strchr strlen strncmp strnlen"""
if PROCESSOR == "aarch64":
    # clang's forms of those, the size of a page, and libgcc's test for atomic instructions.
    ANYWHERE += " bcmp memchr getpagesize __getauxval"
# None of these allocates, locks or prints where a signal handler or malloc could call it.
PRELOADED = """__environ environ __libc_stack_end __progname program_invocation_short_name
    __register_atfork _r_debug clock_gettime dlsym getauxval pthread_attr_getstacksize
    pthread_attr_init pthread_getspecific pthread_key_create pthread_key_delete pthread_self
    pthread_setspecific strcmp strstr _cgo_topofstack"""
HEAP = "dladdr dladdr1 gnu_get_libc_version"
# For what the API does on a program's behalf: readers, timings, formatting and metrics.
LINKED = """clearerr close closedir dirfd dl_iterate_phdr dladdr dlerror fclose ferror fopencookie
    fread free fseeko ftello getenv getpid getrusage lseek malloc mmap munmap open opendir
    pthread_mutex_lock pthread_mutex_unlock pthread_once pthread_setcancelstate qsort read readdir
    secure_getenv snprintf stat stpcpy strcmp strcpy strrchr strstr strtod strtol strtoull sysconf
    ungetc vsnprintf"""
HTTP = """calloc free malloc mempcpy mmap munmap pthread_mutex_consistent pthread_mutex_init
    pthread_mutex_lock pthread_mutex_unlock pthread_mutexattr_destroy pthread_mutexattr_init
    pthread_mutexattr_setpshared pthread_mutexattr_setrobust qsort_r snprintf strcmp strspn strtoll
    time vsnprintf crypto_auth_hmacsha256_final crypto_auth_hmacsha256_init
    crypto_auth_hmacsha256_update randombytes_buf sodium_bin2hex sodium_init sodium_memcmp
    sodium_memzero"""
IMPORTS = {
    "dwell/libdwell-injected.so": [],
    "dwell/libdwell-preload.so": [ANYWHERE, PRELOADED],
    "dwell/libdwell-preload-calls.so": [ANYWHERE, PRELOADED],
    "dwell/libdwell-preload-heap.so": [ANYWHERE, PRELOADED, HEAP],
    "dwell/libdwell-preload-heap-calls.so": [ANYWHERE, PRELOADED, HEAP],
    "libdwell.so.1": [ANYWHERE, PRELOADED, LINKED],
    "libdwell-http.so.1": [ANYWHERE, HTTP],
}


def symbols(library, *options):
    listed = run(tool("nm"), "--format=just-symbols", *options, PREFIX / "lib" / library).stdout
    return {name for name in listed.split() if not name.startswith("DWELL_")}


def released(name):
    lists = {}
    for line in (RELEASED / name).read_text().splitlines():
        owner, item = line.split()
        lists.setdefault(owner, set()).add(item)
    return lists.items()


@pytest.mark.parametrize("library, pinned", released("symbols.txt"), ids=range(2))
def test_exported_symbols(library, pinned):
    assert symbols(library, "--dynamic", "--defined-only") == pinned


@pytest.mark.parametrize("variant", ["", "-heap", "-calls", "-heap-calls"])
def test_what_a_preloaded_library_stands_in_for(variant):
    expected = """__asan_default_options dwell_event_hooks_v1 execl execle execlp execv execve
        execvp execvpe prctl pthread_clockjoin_np pthread_create pthread_join pthread_timedjoin_np
        pthread_tryjoin_np sigaltstack syscall thrd_create thrd_join""".split()
    if "calls" in variant:
        expected.append("dwell_return_stubs")
    if "heap" in variant:
        expected += """aligned_alloc calloc dwell_pool_hooks_v1 free malloc memalign posix_memalign
            pvalloc realloc reallocarray valloc mmap mmap64 mprotect mremap munmap""".split()
        aligned, nothrow = "St11align_val_t", "RKSt9nothrow_t"
        forms = ["", nothrow, aligned, aligned + nothrow]
        expected += [name + form for name in ("_Znwm", "_Znam") for form in forms]
        forms += ["m", "m" + aligned]
        expected += [name + form for name in ("_ZdlPv", "_ZdaPv") for form in forms]
    exported = symbols(f"dwell/libdwell-preload{variant}.so", "--dynamic", "--defined-only")
    assert exported == set(expected)


@pytest.mark.parametrize("name", ["libdwell", "libdwell-http"])
def test_an_archive_shows_the_same_names(name):
    shared = {each.split("@")[0] for each in symbols(f"{name}.so.1", "-D", "--defined-only")}
    assert symbols(f"{name}.a", "--extern-only", "--defined-only") == shared


@pytest.mark.parametrize("library", IMPORTS)
def test_what_code_inside_programs_may_import(library):
    imported = symbols(library, "--dynamic", "--undefined-only")
    foreign = {name.split("@")[0] for name in imported if not name.startswith("dwell_")}
    assert foreign <= set(" ".join(IMPORTS[library]).split())


def test_options_are_kept_and_new_ones_are_pinned():
    pinned = dict(released("options.txt"))
    assert set(commands()) == set(pinned)
    for command, options in pinned.items():
        shown = set(re.findall(r"^  --?([\w-]+)", run(DWELL, command, "--help").stdout, re.M))
        assert shown <= options
        for hidden in options - shown:
            said = run(DWELL, command, f"--{hidden}=1", "--help", status=None).stderr
            assert "unknown option" not in said


def test_the_recordings_have_every_kind():
    records, events = set(), set()
    for file in RECORDINGS.rglob("*.dwell"):
        for chunk in spec.split_chunks(file.read_bytes()):
            for kind, body in spec.unpack_chunk(chunk) + (spec.unpack_outline(chunk) or []):
                records.add(kind)
                if kind == spec.EVENT_TYPES:
                    events.update(spec.all_varints(body)[1::3])
    assert records == {*range(1, 15), *range(16, 26)}
    assert events == {*range(1, 29), 30}


def as_released(found, expected):
    """Without the keys that were added since."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return {key: as_released(found[key], expected[key]) for key in found if key in expected}
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return list(map(as_released, found, expected))
    return found


@pytest.mark.parametrize(
    "name",
    [
        "native",
        "total",
        "go",
        "pieces",
        "losses",
        "gap",
        "truncated",
        "outlined",
        "callers",
        "waits",
        "goroutines",
        "processes",
        "aarch64",
    ],
)
def test_a_recording_reads_as_it_did(name):
    source = RECORDINGS / (name if name == "pieces" else f"{name}.dwell")
    readings = list(map(json.loads, (RECORDINGS / f"{name}.jsonl").read_text().splitlines()))
    assert readings
    for reading in readings:
        result = run(SANITIZED, *reading["arguments"], source, status=reading["status"])
        lines = result.stdout.splitlines()
        found = list(map(json.loads, lines)) if "--json" in reading["arguments"] else lines
        assert as_released(found, reading["output"]) == reading["output"], reading["arguments"]
        assert "damaged chunk" not in result.stderr and "incomplete" not in result.stderr
        assert name != "gap" or "a gap from" in result.stderr
        assert name != "losses" or "a notice from the recorder" in result.stderr
