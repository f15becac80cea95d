"""Builds dwell to run on any Linux with glibc 2.28 or later, with nothing installed.

Usage: tarball.py PROCESSOR DEBIAN_ROOT WORK_FOLDER OUTPUT_FOLDER

The root is of a Debian 12 for that processor. In the work folder, conda/ has conda-forge's sysroot
for that glibc, and libraries to bundle. For aarch64, sources/ has Debian's source of the others.
"""

import json
import os
import pathlib
import platform
import re
import shutil
import subprocess
import sys
from typing import Any

ROOT = pathlib.Path(__file__).resolve().parents[1]
# conda-forge's libdebuginfod is built without its client, so that is left to the system.
LOADED_ON_FIRST_USE = ["libcurl.so.4", "libmicrohttpd.so.12"]
PARTS_OF_GLIBC = r"lib(c|m|dl|pthread|rt|resolv|util)\.|ld-linux"
BUILD_SCRIPT = ROOT / "packaging/build_from_source.sh"
COMPILERS = {"x86_64": "gcc", "aarch64": "clang --target=aarch64-linux-gnu"}
# Packages that conda-forge lacks, each with its library and headers. They need no newer glibc.
LIBIBERTY = {"libiberty-dev": ("libiberty.a", ["libiberty"])}
FROM_DEBIAN = {
    "x86_64": {**LIBIBERTY, "libzydis-dev": ("libZydis.so", ["Zydis", "Zycore"])},
    "aarch64": LIBIBERTY,
}
# Paths that conda's builds have under their prefix, and where a distribution has the same.
SYSTEM_PATHS = {
    b"/ssl/cacert.pem": b"/etc/ssl/certs/ca-certificates.crt",
    b"/share/terminfo": b"/etc/terminfo:/lib/terminfo:/usr/share/terminfo",
}

Package = dict[str, Any]


def run(*command: object, **options: Any) -> str:
    words = [str(word) for word in command]
    return str(subprocess.run(words, check=True, stdout=subprocess.PIPE, **options).stdout, "utf-8")


class Work:
    """The folder that the tarball is made in."""

    def __init__(self, processor: str, folder: pathlib.Path, debian: pathlib.Path) -> None:
        self.processor, self.folder, self.debian = processor, folder, debian
        self.conda = folder / "conda"
        self.sysroot = self.conda / f"{processor}-conda-linux-gnu/sysroot"
        self.sources = folder / "sources"
        self.built = folder / "built"  # from those sources
        self.borrowed = folder / "from_debian"
        self.debian_libraries = debian / f"usr/lib/{processor}-linux-gnu"
        header = (ROOT / "include/dwell.h").read_text()
        self.tree = folder / ("dwell-" + re.findall(r'define DWELL_VERSION "(.*)"', header)[0])

    def cmake(self, name: str, settings: dict[str, str], *options: str) -> pathlib.Path:
        """Configures one of the builds. The settings are CC, CFLAGS and their like."""
        fixed = ["-GNinja", "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_C_FLAGS_RELEASE=-O2"]
        fixed += ["-DDWELL_PORTABLE=ON", "-DCMAKE_INSTALL_LIBDIR=lib"]
        fixed += [f"-DDWELL_KERNEL_HEADERS={self.debian / 'usr/include'}"]
        if self.processor == "aarch64":
            fixed += ["--toolchain", "cmake/aarch64.cmake"]
        folder = self.folder / name
        run("cmake", "-S", ROOT, "-B", folder, *fixed, *options, env={**os.environ, **settings})
        return folder


def settings_for_glibc(work: Work) -> dict[str, str]:
    prefixes = work.built, work.conda
    libraries = [f"{work.sysroot}/lib64", f"{work.sysroot}/usr/lib64", str(work.borrowed)]
    libraries += [f"{prefix}/lib" for prefix in prefixes]
    flags = f"-O2 --sysroot={work.sysroot} -isystem {work.borrowed}"
    flags += "".join(f" -isystem {prefix}/include" for prefix in prefixes)
    if work.processor == "aarch64":
        # clang would take the headers of Debian's cross toolchain before the sysroot's.
        flags += f" -nostdlibinc -Qunused-arguments -idirafter {work.sysroot}/usr/include"
    return {
        "CC": COMPILERS[work.processor],
        "CFLAGS": flags,
        "LDFLAGS": f"-B{work.sysroot}/usr/lib64 -Wl,-rpath-link,{':'.join(libraries)}"
        + "".join(f" -L{folder}" for folder in libraries),
        "PKG_CONFIG_LIBDIR": ":".join(f"{prefix}/lib/pkgconfig" for prefix in prefixes),
    }


def prepare_libraries(work: Work) -> None:
    shutil.rmtree(work.borrowed, ignore_errors=True)
    work.borrowed.mkdir()
    for library, headers in FROM_DEBIAN[work.processor].values():
        (work.borrowed / library).symlink_to(work.debian_libraries / library)
        for name in headers:
            (work.borrowed / name).symlink_to(work.debian / "usr/include" / name)
    finished = work.built / "finished"
    if work.sources.exists() and not finished.exists():
        run(BUILD_SCRIPT, work.sources, work.built, env={**os.environ, **settings_for_glibc(work)})
        finished.touch()


def build(work: Work) -> None:
    # The manual's pages are made by running the command.
    emulator = f"-DCMAKE_CROSSCOMPILING_EMULATOR=qemu-{work.processor};-L;{work.sysroot}"
    folder = work.cmake(
        "glibc",
        settings_for_glibc(work),
        f"-DCMAKE_LIBRARY_PATH={work.borrowed};{work.built}/lib;{work.conda}/lib",
        f"-DDWELL_BUNDLED={work.built}/lib;{work.conda}/lib",
        *([] if work.processor == platform.machine() else [emulator]),
    )
    subprocess.run(["cmake", "--build", folder], check=True)
    run("cmake", "--install", folder, "--prefix", work.tree)


def settings_for_musl(work: Work) -> dict[str, str]:
    if work.processor == "x86_64":
        return {"CC": "musl-gcc"}
    headers, start_files, libraries = (
        work.debian / folder / "aarch64-linux-musl" for folder in ("usr/include", "usr/lib", "lib")
    )
    return {
        "CFLAGS": f"-nostdlibinc -Qunused-arguments -idirafter {headers}",
        "LDFLAGS": f"-B{start_files} -L{libraries} -L{start_files}",
    }


def add_libraries_for_musl(work: Work) -> None:
    """musl leaves the name of that folder unexpanded: see src/runtime/gate/gate.c."""
    built = work.cmake("musl", settings_for_musl(work), "-DDWELL_BUILD_COMMAND=OFF")
    folder = work.tree / "lib/dwell/gate/$PLATFORM"
    folder.unlink()
    folder.mkdir()
    for suffix in "", "-heap", "-calls", "-heap-calls":
        subprocess.run(
            ["cmake", "--build", built, "--target", f"dwell-preload{suffix}"], check=True
        )
        shutil.copy(
            built / f"lib/dwell/libdwell-preload{suffix}.so", folder / f"libdwell-gate{suffix}.so"
        )


def needed_by(binary: pathlib.Path) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", binary))


def with_system_paths(package: Package, path: str) -> bytes:
    """The file as it was published, but with no path that a user of the other machine could own."""
    folder = pathlib.Path(package["extracted_package_dir"])
    content = (folder / path).read_bytes()
    listed = json.loads((folder / "info/paths.json").read_text())["paths"]
    prefix = next(entry for entry in listed if entry["_path"] == path).get("prefix_placeholder")

    def replace(found: re.Match[bytes]) -> bytes:
        rest = found[1].replace(prefix.encode(), b"/usr")
        return SYSTEM_PATHS.get(rest, b"/usr" + rest).ljust(len(found[0]), b"\0")

    return re.sub(re.escape(prefix.encode()) + b"([^\0]*)", replace, content) if prefix else content


def bundle(work: Work) -> list[Package]:
    """Copies every library that is not glibc's. Returns conda-forge's packages among them."""
    conda, tree = work.conda, work.tree
    packages = [json.loads(path.read_text()) for path in conda.glob("conda-meta/*.json")]
    owners = {path: package for package in packages for path in package["files"]}
    folder = tree / "lib/dwell/bundled"
    folder.mkdir()
    used = {}
    pending = needed_by(tree / "bin/dwell") + LOADED_ON_FIRST_USE
    while pending:
        name = pending.pop()
        if (folder / name).exists() or re.match(PARTS_OF_GLIBC, name):
            continue
        if name.startswith("libZydis"):
            shutil.copy(work.debian_libraries / name, folder)
        elif (work.built / "lib" / name).exists():
            shutil.copy(work.built / "lib" / name, folder)
        else:
            path = str((conda / "lib" / name).resolve().relative_to(conda))
            (folder / name).write_bytes(with_system_paths(owners[path], path))
            used[owners[path]["name"]] = owners[path]
        pending += needed_by(folder / name)
    return [used[name] for name in sorted(used)]


def add_licences(work: Work, packages: list[Package]) -> None:
    folder = work.tree / "share/doc/dwell/bundled"
    lines = [
        "The libraries in lib/dwell/bundled are their authors' work, unchanged but for the",
        "paths of their settings. Each may be replaced by another build. A folder here has",
        "each one's licence and, for those from conda-forge, the recipe, which names the",
        "source and has any patches. For those built from Debian's source, it has the .dsc",
        "file, which names that source, and the script that built them.",
        "",
    ]
    for package in packages:
        info = pathlib.Path(package["extracted_package_dir"]) / "info"
        for part in "licenses", "recipe":
            if (info / part).exists():
                shutil.copytree(info / part, folder / package["name"] / part)
        for path in package["files"]:
            if path.startswith("share/licenses/"):
                (folder / package["name"] / "licenses").mkdir(parents=True, exist_ok=True)
                shutil.copy(info.parent / path, folder / package["name"] / "licenses")
        lines.append(f"{package['name']} {package['version']} (conda-forge): {package['license']}")
    for name in FROM_DEBIAN[work.processor]:
        (folder / name).mkdir()
        shutil.copy(work.debian / "usr/share/doc" / name / "copyright", folder / name)
        version = run("dpkg-query", "--show", "--showformat=${Version}", name)
        lines.append(f"{name} {version} (Debian): see its copyright file")
    for description in sorted(work.sources.glob("*.dsc")):
        name, version = description.stem.split("_")
        (folder / name).mkdir()
        for file in description, BUILD_SCRIPT, *work.sources.glob(f"{name}-*/debian/copyright"):
            shutil.copy(file, folder / name)
        lines.append(f"{name} {version} (Debian): built from source; see its copyright file")
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")
    (folder / "README").write_text("\n".join(lines) + "\n")


def refuse_newer_glibc(tree: pathlib.Path) -> None:
    for binary in tree / "bin/dwell", *tree.glob("lib/**/*.so*"):
        versions = re.findall(r"Name: GLIBC_2\.(\d+)", run("readelf", "--version-info", binary))
        if max(map(int, versions), default=0) > 28:
            sys.exit(f"{binary} needs a newer glibc than 2.28: make the tarball on Debian 12")


def main() -> None:
    processor = sys.argv[1]
    debian, folder, output = (pathlib.Path(word).resolve() for word in sys.argv[2:])
    work = Work(processor, folder, debian)
    shutil.rmtree(work.tree, ignore_errors=True)
    prepare_libraries(work)
    build(work)
    add_libraries_for_musl(work)
    add_licences(work, bundle(work))
    refuse_newer_glibc(work.tree)
    archive = output / f"{work.tree.name}-linux-{processor}.tar.gz"
    owners = "--owner=0", "--group=0"
    run("tar", "--create", "--gzip", *owners, "--file", archive, "-C", folder, work.tree.name)
    print(archive)


main()
