"""The tarball, in a root that holds nothing but glibc 2.28 and the programs to record.

It needs root, to make that root. dwell itself runs as nobody.
"""

import http.server
import json
import pathlib
import re
import shutil
import threading

import pytest

from support import NOBODY, PROCESSOR, PROGRAMS, ROOT, Stacks, run, tool

GLIBC = ROOT / f"build/dev/portable/{PROCESSOR}/conda/{PROCESSOR}-conda-linux-gnu/sysroot"
MUSL = pathlib.Path(f"/lib/ld-musl-{PROCESSOR}.so.1")
COMPILERS = {
    "glibc": ["gcc", f"--sysroot={GLIBC}", f"-B{GLIBC}/usr/lib64", f"-L{GLIBC}/lib64"],
    "musl": ["musl-gcc"],
}
FOLDER = "any folder"


class BareRoot:
    def __init__(self, root):
        self.root = root
        (root / "lib64").mkdir()
        for pattern in "ld-*", "lib[cm][-.]*", "libdl*", "libpthread*", "librt*", "libresolv*":
            for library in GLIBC.glob(f"lib64/{pattern}"):
                shutil.copy(library, root / "lib64")
        for folder in "proc", "sys", "dev", "tmp", "lib", FOLDER:
            (root / folder).mkdir()
        root.chmod(0o755)
        (root / "tmp").chmod(0o1777)
        for loader in MUSL, *GLIBC.glob("lib/ld-linux-aarch64*"):
            shutil.copy(loader, root / "lib")
        (archive,) = ROOT.glob(f"build/dev/package/*-{PROCESSOR}.tar.gz")
        run("tar", "--extract", "--strip-components=1", "--file", archive, "-C", root / FOLDER)

    def build(self, libc, source, name, *flags):
        compiler, *options = COMPILERS[libc]
        options += ["-O2", "-g", "-D_GNU_SOURCE", "-pthread", "-static-libgcc", *flags]
        run(tool(compiler), *options, "-o", self.root / name, PROGRAMS / source, "-ldl")
        return f"/{name}"

    def dwell(self, *arguments, **options):
        script = f"""for folder in proc sys dev; do mount --rbind /$folder "$0/$folder"; done
            exec chroot --userspec={NOBODY}:{NOBODY} "$0" "$@\""""
        command = "unshare", "--mount", "sh", "-ec", script, self.root, f"/{FOLDER}/bin/dwell"
        return run(*command, *arguments, env={"PATH": "/usr/sbin:/usr/bin:/bin"}, **options)

    def record(self, *arguments):
        said = self.dwell("record", "-o", "/tmp/recording", *arguments).stderr
        assert not re.search(r"warning: no .* from|^(?!dwell).", said, re.MULTILINE), said

    def folded(self, *options):
        return Stacks.parse(self.dwell("pprof", "-folded", *options, "/tmp/recording").stdout)


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return BareRoot(tmp_path_factory.mktemp("root"))


def test_doctor_misses_only_what_is_not_bundled(bare):
    rows = map(json.loads, bare.dwell("doctor", "--json").stdout.splitlines())
    works = {row["name"] for row in rows if row["works"]}
    assert works >= {"installation", "preloading", "ptrace", "http_client", "http_server"}


@pytest.mark.parametrize("libc", COMPILERS)
@pytest.mark.parametrize("sampler", ["perf", "timer"])
def test_samples_and_heap(bare, libc, sampler):
    program = bare.build(libc, "threaded_plugin.c", "host")
    plugin = bare.build(libc, "threaded_plugin.c", "plugin.so", "-shared", "-fpic")
    # At the default rate, a perf ring fills before an emulated recorder has read its first tables.
    bare.record(f"--sampler={sampler}", "--cpu=100", "--heap=1", program, plugin)
    assert bare.folded().whole.through("plugin_work").ms > 200
    assert bare.folded("-alloc_space").ending_in("plugin_work").total() == 54321


def test_calls_through_a_mix_of_programs(bare):
    programs = [bare.build(libc, "any_libc.c", libc) for libc in COMPILERS]
    bare.record("--trace=^work$", "--heap=1", *programs, programs[0])
    assert bare.dwell("calls", "/tmp/recording").stdout.count("work(") == 3
    assert bare.folded("-alloc_space").ending_in("work").total() == 3 * 12345


def test_compressed_debug_information(bare):
    """The bundled elfutils is newer than Debian 12's, and reads sections in another way."""
    bare.record("--heap=1", bare.build("glibc", "any_libc.c", "compressed", "-gz"))
    shown = bare.dwell("top", "-lines", "-alloc_space", "/tmp/recording")
    assert re.search(r"work \S*any_libc.c:\d+", shown.stdout) and "DWARF" not in shown.stderr


def test_it_reads_a_url(bare):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return str(bare.root / "tmp/recording")

    bare.record(bare.build("glibc", "any_libc.c", "program"))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/profile"
        assert " work" in bare.dwell("top", url).stdout
        server.shutdown()


def test_it_names_no_folder_of_the_machine_that_built_it(bare):
    for path in (bare.root / FOLDER / "lib").rglob("*.so*"):
        found = re.search(rb"_placehold_[^\0]*/(ssl|etc|lib/ossl)|build/dev/", path.read_bytes())
        assert not found, path


def test_each_bundled_package_has_its_licence(bare):
    folder = bare.root / FOLDER / "share/doc/dwell/bundled"
    names = re.findall(
        r"^(\S+) \S+ \((?:conda-forge|Debian)\)", (folder / "README").read_text(), re.M
    )
    assert len(names) > 10
    for name in names:
        assert (
            any((folder / name).glob("licenses/*")) or (folder / name / "copyright").exists()
        ), name
