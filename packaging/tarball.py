"""Builds dwell to run on any x86-64 Linux with glibc 2.28 or later, with nothing installed.

Usage: tarball.py CONDA_PREFIX WORK_FOLDER OUTPUT_FOLDER

The prefix has conda-forge's sysroot for that glibc, and the libraries that are bundled.
"""

import json
import os
import pathlib
import re
import shutil
import subprocess
import sys
from typing import Any

ROOT = pathlib.Path(__file__).resolve().parents[1]
# conda-forge's libdebuginfod is built without its client, so that is left to the system.
LOADED_ON_FIRST_USE = ["libcurl.so.4", "libmicrohttpd.so.12"]
DEBIAN_LIBRARIES = pathlib.Path("/usr/lib/x86_64-linux-gnu")
# conda-forge has neither. Debian's need nothing newer than that glibc.
FROM_DEBIAN = {
    "libzydis-dev": ["libZydis.so", "/usr/include/Zydis", "/usr/include/Zycore"],
    "libiberty-dev": ["libiberty.a", "/usr/include/libiberty"],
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


def cmake(folder: pathlib.Path, *options: str, **run_options: Any) -> None:
    fixed = "-GNinja", "-DCMAKE_BUILD_TYPE=Release", "-DDWELL_PORTABLE=ON"
    run(
        "cmake",
        "-S",
        ROOT,
        "-B",
        folder,
        *fixed,
        "-DCMAKE_C_FLAGS_RELEASE=-O2",
        *options,
        **run_options,
    )


def build(conda: pathlib.Path, work: pathlib.Path, tree: pathlib.Path) -> None:
    sysroot = conda / "x86_64-conda-linux-gnu/sysroot"
    borrowed = work / "from_debian"
    shutil.rmtree(borrowed, ignore_errors=True)
    borrowed.mkdir(parents=True)
    for paths in FROM_DEBIAN.values():
        for path in map(DEBIAN_LIBRARIES.joinpath, paths):
            (borrowed / path.name).symlink_to(path)
    search = (
        f"-B{sysroot}/usr/lib64 -L{sysroot}/lib64 -L{sysroot}/usr/lib64 -L{borrowed} -L{conda}/lib"
    )
    linking = f"{search} -Wl,-rpath-link,{sysroot}/lib64:{conda}/lib"
    cmake(
        work / "glibc",
        f"-DCMAKE_C_FLAGS=--sysroot={sysroot} -isystem {borrowed} -isystem {conda}/include",
        *(f"-DCMAKE_{kind}_LINKER_FLAGS={linking}" for kind in ("EXE", "SHARED", "MODULE")),
        f"-DCMAKE_LIBRARY_PATH={borrowed};{conda}/lib",
        f"-DDWELL_BUNDLED={conda}/lib",
        "-DCMAKE_INSTALL_LIBDIR=lib",
        env={**os.environ, "PKG_CONFIG_LIBDIR": f"{conda}/lib/pkgconfig"},
    )
    subprocess.run(["cmake", "--build", work / "glibc"], check=True)
    run("cmake", "--install", work / "glibc", "--prefix", tree)


def add_libraries_for_musl(work: pathlib.Path, tree: pathlib.Path) -> None:
    """musl leaves the name of that folder unexpanded: see src/runtime/gate/gate.c."""
    cmake(
        work / "musl",
        "-DCMAKE_C_COMPILER=musl-gcc",
        "-DDWELL_BUILD_COMMAND=OFF",
        "-DCMAKE_INSTALL_LIBDIR=lib",
    )
    folder = tree / "lib/dwell/gate/$PLATFORM"
    folder.unlink()
    folder.mkdir()
    for suffix in "", "-heap", "-calls", "-heap-calls":
        subprocess.run(
            ["cmake", "--build", work / "musl", "--target", f"dwell-preload{suffix}"], check=True
        )
        shutil.copy(
            work / f"musl/lib/dwell/libdwell-preload{suffix}.so",
            folder / f"libdwell-gate{suffix}.so",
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


def bundle(conda: pathlib.Path, tree: pathlib.Path) -> list[Package]:
    """Copies every library that is not glibc's. Returns the packages that they are from."""
    packages = [json.loads(path.read_text()) for path in conda.glob("conda-meta/*.json")]
    owners = {path: package for package in packages for path in package["files"]}
    folder = tree / "lib/dwell/bundled"
    folder.mkdir()
    used = {}
    pending = needed_by(tree / "bin/dwell") + LOADED_ON_FIRST_USE
    while pending:
        name = pending.pop()
        if (folder / name).exists() or name.startswith(
            (
                "libc.",
                "libm.",
                "libdl.",
                "libpthread.",
                "librt.",
                "libresolv.",
                "libutil.",
                "ld-linux",
            )
        ):
            continue
        if name.startswith("libZydis"):
            shutil.copy(DEBIAN_LIBRARIES / name, folder)
            continue
        path = str((conda / "lib" / name).resolve().relative_to(conda))
        (folder / name).write_bytes(with_system_paths(owners[path], path))
        used[owners[path]["name"]] = owners[path]
        pending += needed_by(folder / name)
    return [used[name] for name in sorted(used)]


def add_licences(packages: list[Package], tree: pathlib.Path) -> None:
    folder = tree / "share/doc/dwell/bundled"
    lines = [
        "The libraries in lib/dwell/bundled are their authors' work, unchanged but for the",
        "paths of their settings. Each may be replaced by another build. A folder here has",
        "each one's licence and, for those from conda-forge, the recipe, which names the",
        "source and has any patches.",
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
    for name in FROM_DEBIAN:
        (folder / name).mkdir()
        shutil.copy(f"/usr/share/doc/{name}/copyright", folder / name)
        version = run("dpkg-query", "--show", "--showformat=${Version}", name)
        lines.append(f"{name} {version} (Debian): see its copyright file")
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")
    (folder / "README").write_text("\n".join(lines) + "\n")


def refuse_newer_glibc(tree: pathlib.Path) -> None:
    for binary in tree / "bin/dwell", *tree.glob("lib/**/*.so*"):
        versions = re.findall(r"Name: GLIBC_2\.(\d+)", run("readelf", "--version-info", binary))
        if max(map(int, versions), default=0) > 28:
            sys.exit(f"{binary} needs a newer glibc than 2.28: make the tarball on Debian 12")


def main() -> None:
    conda, work, output = (pathlib.Path(word).resolve() for word in sys.argv[1:])
    version = re.findall(r'define DWELL_VERSION "(.*)"', (ROOT / "include/dwell.h").read_text())[0]
    tree = work / f"dwell-{version}"
    shutil.rmtree(tree, ignore_errors=True)
    build(conda, work, tree)
    add_libraries_for_musl(work, tree)
    add_licences(bundle(conda, tree), tree)
    refuse_newer_glibc(tree)
    archive = output / f"{tree.name}-linux-x86_64.tar.gz"
    run(
        "tar",
        "--create",
        "--gzip",
        "--owner=0",
        "--group=0",
        "--file",
        archive,
        "-C",
        work,
        tree.name,
    )
    print(archive)


main()
