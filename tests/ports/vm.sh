#!/usr/bin/env bash
# Usage: vm.sh ROOT KERNEL_ROOT COMMAND
#
# Boots an arm64 kernel in qemu, and runs the shell command as root in the current folder, which the
# guest shares. ROOT is an unpacked Debian with busybox, and KERNEL_ROOT an unpacked kernel package.
set -euo pipefail
root=$(realpath "$1") kernel_root=$(realpath "$2")
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d "$root.XXXXXX")
trap 'kill "$builder"; rm -rf "$work"' EXIT

# Under emulation a compiler takes twenty times as long, so the guest leaves its builds here.
serve_builds() {
    local job
    for (( ; ; )); do
        for job in "$work"/*.build; do
            [[ -e $job ]] || continue
            mv "$job" "$job.taken"
            CC="clang --target=aarch64-linux-gnu --sysroot=$root" GOARCH=arm64 \
                bash "$job.taken" >"$job.out" 2>"$job.err" && echo 0 >"$job.new" || echo $? >"$job.new"
            mv "$job.new" "$job.status"
        done
        sleep 0.1
    done
}
serve_builds &
builder=$!

[[ -e $root.image ]] || mke2fs -q -t ext4 -d "$root" "$root.image" 8G >/dev/null

mkdir -p "$work"/initial/{bin,dev,new,proc}
cp "$root/bin/busybox" "$work/initial/bin"
cp "$here/vm_init.sh" "$work/initial/init"
modules=$(find "$kernel_root"/{,usr/}lib/modules -mindepth 1 -maxdepth 1 -print -quit 2>/dev/null || true)
mkdir -p "$work/initial/lib/modules/${modules##*/}"
find "$modules" -regextype egrep -regex \
    '.*/(virtio.*|9p.*|netfs|fscache|ext4|jbd2|mbcache|crc16|crc32c_generic|overlay|(inet|tcp|udp|unix)_diag)\.ko.*' \
    -exec cp -t "$work/initial/lib/modules/${modules##*/}" {} +
find "$work/initial" -name '*.ko.xz' -exec unxz {} +
printf 'tree=%q work=%q root=%q\n' "$PWD" "$work" "$root" >"$work/initial/settings"
printf '%s\n' "$3" >"$work/command"
(cd "$work/initial" && find . | cpio --quiet --create --format=newc) >"$work/initrd"

share() {
    echo "local,path=$1,mount_tag=$2,security_model=none,multidevs=remap"
}
# This processor signs return addresses and checks branch targets. SVE is slow to emulate.
${VM_QEMU:-qemu-system-aarch64} -machine virt -cpu "${VM_CPU:-max,pauth-impdef=on,sve=off,lpa2=off}" -smp 2 -m 6G -nic none \
    -display none -monitor none -no-reboot \
    -chardev file,id=console,path=/dev/stdout,append=on -serial chardev:console \
    -kernel "$(find "$kernel_root" -type f -name 'vmlinuz*' -print -quit)" -initrd "$work/initrd" \
    -append 'console=ttyAMA0 loglevel=2 panic=-1 mitigations=off' \
    -drive "file=$root.image,format=raw,if=virtio,snapshot=on" \
    -virtfs "$(share "$PWD" tree)" -virtfs "$(share "$work" work)" \
    -virtfs "$(share "$PWD/.." parent),readonly=on"
exit "$(<"$work/status")"
