/* Interposes mmap and its kin. libc's own calls do not come through here. */
#include <errno.h>

#include "runtime/heap/heap_hooks.h"
#include "runtime/heap/mapping_log.h"

#ifndef MREMAP_DONTUNMAP /* older headers lack it */
#define MREMAP_DONTUNMAP 4
#endif

static void *fail_like_libc(long result)
{
    if (machine_mapped(result) || !result)
        return (void *)result;
    errno = (int)-result;
    return MAP_FAILED;
}

/*
 * An allocator maps its first memory while it holds its own lock, and dlsym may allocate. So these
 * are found later, and until then the system calls are made here.
 */
static struct {
    __typeof__(mmap) *mmap;
    __typeof__(munmap) *munmap;
    __typeof__(mremap) *mremap;
    __typeof__(mprotect) *mprotect;
} next;

void heap_hooks_resolve_mappings(void)
{
    next.mmap = dlsym(RTLD_NEXT, "mmap");
    next.munmap = dlsym(RTLD_NEXT, "munmap");
    next.mremap = dlsym(RTLD_NEXT, "mremap");
    next.mprotect = dlsym(RTLD_NEXT, "mprotect");
}

#define FORWARD(name, ...) \
    (next.name ? (void *)(intptr_t)next.name(__VA_ARGS__) \
               : fail_like_libc(SYSTEM_CALL(name, __VA_ARGS__)))

EXPORTED void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    return LOGGED_MMAP(len, prot, flags, FORWARD(mmap, addr, len, prot, flags, fd, offset));
}

#ifdef __GLIBC__ /* in musl this is only another name */
EXPORTED __typeof__(mmap) mmap64 __attribute__((alias("mmap")));
#endif

EXPORTED int munmap(void *addr, size_t len)
{
    mapping_log_unmap((uintptr_t)addr, len);
    return (int)(intptr_t)FORWARD(munmap, addr, len);
}

/* libc declares the last argument as optional. It arrives in its register either way. */
EXPORTED void *remap(void *addr, size_t old_len, size_t new_len, int flags,
                     void *given) __asm__("mremap");
void *remap(void *addr, size_t old_len, size_t new_len, int flags, void *given)
{
    void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? given : NULL;
    return LOGGED_MREMAP((uintptr_t)addr, old_len, new_len,
                         FORWARD(mremap, addr, old_len, new_len, flags, wanted));
}

EXPORTED int mprotect(void *addr, size_t len, int prot)
{
    int failure = (int)(intptr_t)FORWARD(mprotect, addr, len, prot);
    if (!failure)
        mapping_log_protect((uintptr_t)addr, len, prot);
    return failure;
}
