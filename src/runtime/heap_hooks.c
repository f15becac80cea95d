/* Stands in for the malloc family, and forwards to whichever allocator comes next. */
#include "runtime/heap_hooks.h"

#include <errno.h>
#include <gnu/libc-version.h>

#include "runtime/pool_hooks.h"

/* Declared here, and not by libc's headers, whose parameter names and attributes differ. */
EXPORTED void *malloc(size_t size);
EXPORTED void *calloc(size_t count, size_t size);
EXPORTED void *realloc(void *block, size_t size);
EXPORTED void *reallocarray(void *block, size_t count, size_t size);
EXPORTED void *memalign(size_t alignment, size_t size);
EXPORTED void *aligned_alloc(size_t alignment, size_t size);
EXPORTED int posix_memalign(void **result, size_t alignment, size_t size);
EXPORTED void *valloc(size_t size);
EXPORTED void *pvalloc(size_t size);
EXPORTED void free(void *block);

#define EACH_FUNCTION(action) \
    action(malloc) action(calloc) action(realloc) action(memalign) action(aligned_alloc) \
        action(posix_memalign) action(valloc) action(pvalloc) action(free)

static void first_free(void *block);

#define POINTER(name) __typeof__(name) *name;
static struct {
    EACH_FUNCTION(POINTER)
} next = {.free = first_free};

/* glibc's functions never call one another through us, so they can be reached by a plain jump. */
static bool next_is_glibc;

void heap_hooks_resolve(void)
{
    /* The first call comes before there are threads, as creating one allocates. */
    static bool started;
    if (started)
        return;
    started = true;
    int saved_errno = errno;
    bool state = heap_pause();
#define RESOLVE(name) next.name = dlsym(RTLD_NEXT, #name);
    EACH_FUNCTION(RESOLVE)
    next_is_glibc = module_of(next.realloc) == module_of(gnu_get_libc_version) &&
                    module_of(next.calloc) == module_of(next.realloc);
    heap_hooks_resolve_operators((void *)next.malloc);
    heap_resume(state);
    errno = saved_errno;
}

__attribute__((constructor)) static void on_load(void)
{
    heap_hooks_resolve();
}

#define NEXT(name) (__builtin_expect(!next.name, false) ? heap_hooks_resolve() : (void)0, next.name)

static void first_free(void *block)
{
    heap_hooks_resolve();
    next.free(block);
}

void *malloc(size_t size)
{
    /* A thread's first call never passes, so the allocator has been found by then. */
    if (heap_passes(FROM_MALLOC, size))
        return next.malloc(size);
    void *block = NEXT(malloc)(size);
    heap_sample_allocation(FROM_MALLOC, block, size);
    return block;
}

__attribute__((noinline)) static void free_slowly(void *block)
{
    if (block)
        heap_count_free();
    heap_note_free(FROM_MALLOC, block);
    next.free(block);
}

void free(void *block)
{
    struct heap_tally *tally = heap_tally;
    if (__builtin_expect(!tally, false) || heap_may_be_sampled(FROM_MALLOC, block)) {
        free_slowly(block);
    } else {
        tally->frees += block != NULL;
        next.free(block);
    }
}

void *calloc(size_t count, size_t size)
{
    if (next_is_glibc && heap_passes(FROM_MALLOC, count * size))
        return next.calloc(count, size);
    return COUNTED(count * size, NEXT(calloc)(count, size));
}

static void *resize(void *block, size_t size)
{
    uint64_t id = heap_may_be_sampled(FROM_MALLOC, block) ? heap_detach(FROM_MALLOC, block) : 0;
    void *moved;
    FREE_COUNTED(block && (moved || !size), moved = NEXT(realloc)(block, size));
    if (id && !moved && size)
        heap_reattach(block, id);
    else if (id)
        heap_report_free(id);
    return moved;
}

/* Apart, so that the usual case needs no frame. Its name makes it a part of realloc in reports. */
static void *counted_realloc(void *block, size_t size) __asm__("realloc.part.0");
__attribute__((noinline)) static void *counted_realloc(void *block, size_t size)
{
    return COUNTED(size, resize(block, size));
}

void *realloc(void *block, size_t size)
{
    if (!next_is_glibc || heap_may_be_sampled(FROM_MALLOC, block) || (block && !size) ||
        !heap_passes(FROM_MALLOC, size))
        return counted_realloc(block, size);
    heap_tally->frees += block != NULL;
    return next.realloc(block, size);
}

void *reallocarray(void *block, size_t count, size_t size)
{
    size_t total;
    if (!__builtin_mul_overflow(count, size, &total))
        return realloc(block, total);
    errno = ENOMEM;
    return NULL;
}

void *memalign(size_t alignment, size_t size)
{
    return COUNTED(size, NEXT(memalign)(alignment, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return COUNTED(size, NEXT(aligned_alloc)(alignment, size));
}

int posix_memalign(void **result, size_t alignment, size_t size)
{
    int failure;
    COUNTED(size, (failure = NEXT(posix_memalign)(result, alignment, size)) ? NULL : *result);
    return failure;
}

void *valloc(size_t size)
{
    return COUNTED(size, NEXT(valloc)(size));
}

void *pvalloc(size_t size)
{
    return COUNTED(size, NEXT(pvalloc)(size));
}

static void pool_alloc(const void *block, size_t size)
{
    heap_hooks_resolve();
    COUNT_BLOCK(FROM_POOL, block, size);
}

static void pool_free(const void *block)
{
    heap_note_free(FROM_POOL, block);
}

EXPORTED extern const struct pool_hooks exported_pool_hooks __asm__(POOL_HOOKS_SYMBOL);
const struct pool_hooks exported_pool_hooks = {pool_alloc, pool_free, heap_free_range};
