#!/usr/bin/env bash
# Usage: kernel_64k.sh SOURCE_TARBALL KERNEL_ROOT
#
# Builds the least arm64 kernel that vm.sh can boot, with pages of 64 KiB, which Debian does not ship.
set -euo pipefail
readonly options=(ARM64_64K_PAGES ARM64_VA_BITS_48 ARM64_PTR_AUTH ARM64_BTI SMP MULTIUSER PRINTK BUG
    TTY SERIAL_AMBA_PL011{,_CONSOLE} BLK_DEV_INITRD BINFMT_{ELF,SCRIPT} DEVTMPFS PROC_{FS,SYSCTL,CHILDREN}
    PROC_PAGE_MONITOR SYSFS SHMEM TMPFS PCI PCI_HOST_GENERIC BLOCK BLK_DEV VIRTIO_{MENU,PCI,BLK} EXT4_FS
    NET UNIX INET NET_9P{,_VIRTIO} NETWORK_FILESYSTEMS 9P_FS CGROUPS FUTEX EPOLL EVENTFD SIGNALFD TIMERFD
    POSIX_TIMERS HIGH_RES_TIMERS FILE_LOCKING ADVISE_SYSCALLS MEMBARRIER RSEQ UNIX98_PTYS PERF_EVENTS
    CROSS_MEMORY_ATTACH DEBUG_KERNEL SCHEDSTATS SECCOMP SECURITY{,_YAMA})
work=$(mktemp -d "$2.XXXXXX")
trap 'rm -rf "$work"' EXIT
tar --extract --file "$1" --directory "$work" --strip-components 1
make=(make --silent --directory "$work" ARCH=arm64 LLVM=1 "--jobs=$(nproc)")
printf 'CONFIG_%s=y\n' "${options[@]}" >"$work/kernel/configs/guest.config"
"${make[@]}" tinyconfig guest.config >/dev/null
"${make[@]}" Image
mkdir -p "$2/lib/modules/$("${make[@]}" kernelrelease)"
install -D "$work/arch/arm64/boot/Image" "$2/boot/vmlinuz-64k"
