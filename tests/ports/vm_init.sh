#!/bin/busybox sh
# shellcheck shell=dash disable=SC1091,SC2154
# The first process of the guest of vm.sh.
set -e
/bin/busybox --install -s /bin
. /settings
mount -t devtmpfs dev /dev
depmod
for module in virtio_pci virtio_blk 9pnet_virtio 9p crc32c_generic ext4 overlay tcp_diag udp_diag unix_diag; do
    modprobe -q $module || true # it may be built in
done
until [ -e /dev/vda ]; do sleep 0.1; done
mount -t ext4 /dev/vda /new
mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t cgroup2 cgroup /new/sys/fs/cgroup
mount --move /dev /new/dev
mkdir -p /new/dev/pts /new/dev/shm
mount -t devpts pts /new/dev/pts
mount -t tmpfs shm /new/dev/shm
ln -s /proc/self/fd /new/dev/fd
ln -s fd/0 /new/dev/stdin
ln -s fd/1 /new/dev/stdout
ln -s fd/2 /new/dev/stderr
share() {
    mkdir -p "/new$2"
    mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000 "$1" "/new$2"
}
share parent "${tree%/*}"
share tree "$tree"
share work "$work"
ip link set lo up

# The packages were only unpacked. This is what their scripts would have done.
cp /new/usr/share/base-passwd/passwd.master /new/etc/passwd
cp /new/usr/share/base-passwd/group.master /new/etc/group
echo '127.0.0.1 localhost' >/new/etc/hosts
ln -sf mawk /new/usr/bin/awk
ln -sf gcc /new/usr/bin/cc
ln -sf /lib/aarch64-linux-musl/libc.so /new/usr/lib/aarch64-linux-musl/ # as if /usr were merged
ln -sf /bin/dash /new/usr/bin/sh
chmod 1777 /new/tmp

export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/usr/lib/jvm/default-java/bin
export HOME=/root LANG=C.UTF-8 BUILD_QUEUE="$work" ROOT_ON_HOST="$root" tree
# shellcheck disable=SC2016 # the next shell expands them
exec switch_root /new /bin/bash -c 'ldconfig; cd "$tree"; bash "$BUILD_QUEUE/command" </dev/null
    echo $? >"$BUILD_QUEUE/status"; sync; busybox poweroff -f'
