#!/usr/bin/env bash
# Usage: build_from_source.sh SOURCES PREFIX
#
# Builds the libraries that the tarball for aarch64 does not get from conda-forge. Debian's own builds
# need a newer glibc. SOURCES has Debian's source packages, unpacked. CC, CFLAGS and LDFLAGS choose
# the processor and the glibc.
set -euo pipefail
sources=$1 prefix=$2
jobs=-j$(nproc)

configure() {
    ./configure --quiet --host=aarch64-linux-gnu --prefix="$prefix" --disable-dependency-tracking "$@"
}

build_with_cmake() {
    cmake -S . -B for_dwell -G Ninja --log-level=WARNING -Wno-dev -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_INSTALL_PREFIX="$prefix" "$@"
    cmake --build for_dwell --target install
}

cd "$sources"/elfutils-*/
# Of libdebuginfod, only the header is used. The library is the system's, if it has one.
configure --disable-{debuginfod,nls} --enable-libdebuginfod=dummy --without-bzlib
for part in lib libelf libcpu backends libebl libdwelf libdwfl libdw debuginfod config; do
    make --silent "$jobs" -C "$part" install bin_PROGRAMS= CFLAGS="$CFLAGS -w"
done

cd "$sources"/libmicrohttpd-*/
configure --disable-{https,doc,examples,curl,static}
make --silent "$jobs" install

cd "$sources"/jansson-*/
build_with_cmake -DJANSSON_BUILD_SHARED_LIBS=ON -DJANSSON_{BUILD_DOCS,EXAMPLES}=OFF \
    -DJANSSON_WITHOUT_TESTS=ON

cd "$sources"/capstone-*/
# It has no C++, but its project asks for a compiler.
CXX=$CC CXXFLAGS=$CFLAGS build_with_cmake -DCAPSTONE_BUILD_{STATIC,TESTS}=OFF -DCMAKE_INSTALL_LIBDIR=lib \
    -DCAPSTONE_{ARM,M68K,MIPS,PPC,SPARC,SYSZ,XCORE,X86,TMS320C64X,M680X,EVM}_SUPPORT=OFF

cd "$sources"/xxhash-*/
make --silent "$jobs" install PREFIX="$prefix"
