/* Interposes the malloc family, and forwards to the next allocator in the lookup order. */
#include "runtime/heap/heap_hooks.h"

#include <errno.h>

#include "runtime/core/pool_hooks.h"

/* Declared here, and not by libc's headers, whose parameter names and attributes differ. */
EXPORTED void *malloc(size_t size);
EXPORTED void *calloc(size_t count, size_t size);
EXPORTED void *realloc(void *block, size_t size);
EXPORTED void *reallocarray(void *block, size_t count, size_t size);
EXPORTED void *memalign(size_t alignment, size_t size);
EXPORTED void *aligned_alloc(size_t alignment, size_t size);
EXPORTED int posix_memalign(void **result, size_t alignment, size_t size);
EXPORTED void *valloc(size_t size);
#ifdef __GLIBC__
EXPORTED void *pvalloc(size_t size);
#define IF_GLIBC(action, name) action(name)
#else
#define IF_GLIBC(action, name)
#endif
EXPORTED void free(void *block);

#define EACH_FUNCTION(action) \
    action(malloc) action(calloc) action(realloc) action(memalign) action(aligned_alloc) \
        action(posix_memalign) action(valloc) IF_GLIBC(action, pvalloc) action(free)

#define POINTER(name) __typeof__(name) *name;
static struct {
    EACH_FUNCTION(POINTER)
} next, shortcut;

/* The program may have a realloc of its own, which comes before ours. */
static __typeof__(realloc) *first_realloc;

/* glibc's allocator never calls back into these wrappers, so a tail call to it is enough. */
static void find_shortcuts(void)
{
    extern const char *glibc_version(void) __asm__("gnu_get_libc_version")
        __attribute__((weak, visibility("default")));
    void *glibc = module_of(glibc_version);
    if (glibc && module_of(next.malloc) == glibc && module_of(next.calloc) == glibc &&
        module_of(next.realloc) == glibc && module_of(next.free) == glibc)
        shortcut = next;
}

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
    first_realloc = dlsym(RTLD_DEFAULT, "realloc");
    find_shortcuts();
    heap_hooks_resolve_mappings();
    heap_hooks_resolve_operators((void *)next.malloc);
    heap_resume(state);
    errno = saved_errno;
}

__attribute__((constructor)) static void on_load(void)
{
    heap_hooks_resolve();
}

#define NEXT(name) (__builtin_expect(!next.name, false) ? heap_hooks_resolve() : (void)0, next.name)

/*
 * The slow paths are out of line, so that the fast ones need no stack frame. They are named like
 * GCC's clones, so reports count them as malloc and realloc.
 */
static void *counted_malloc(size_t size) __asm__("malloc.part.0");
static void *counted_realloc(void *block, size_t size) __asm__("realloc.part.0");

__attribute__((noinline)) static void *counted_malloc(size_t size)
{
    return COUNTED(size, IN_ALLOCATOR(NEXT(malloc)(size)));
}

void *malloc(size_t size)
{
    __typeof__(malloc) *allocate = shortcut.malloc;
    if (__builtin_expect(allocate != NULL, true) && heap_passes(&this_heap, FROM_MALLOC, size))
        return allocate(size);
    return counted_malloc(size);
}

__attribute__((noinline)) static void counted_free(void *block)
{
    heap_note_free(FROM_MALLOC, block);
    FREE_COUNTED(block, IN_ALLOCATOR((NEXT(free)(block), 0)));
}

void free(void *block)
{
    __typeof__(free) *release = shortcut.free;
    struct heap_tally *tally = this_heap.tally;
    if (__builtin_expect(!release || !tally, false) || heap_may_be_sampled(FROM_MALLOC, block)) {
        counted_free(block);
    } else {
        tally->frees += block != NULL;
        release(block);
    }
}

void *calloc(size_t count, size_t size)
{
    if (shortcut.calloc && heap_passes(&this_heap, FROM_MALLOC, count * size))
        return shortcut.calloc(count, size);
    /* Before glibc 2.34 the first dlsym, ours, asks for memory that it can do without. */
    if (!NEXT(calloc))
        return NULL;
    return COUNTED(count * size, IN_ALLOCATOR(NEXT(calloc)(count, size)));
}

__attribute__((noinline)) static void *counted_realloc(void *block, size_t size)
{
    return COUNTED(size, RESIZED(block, size, NEXT(realloc)(block, size)));
}

void *realloc(void *block, size_t size)
{
    if (!shortcut.realloc || heap_may_be_sampled(FROM_MALLOC, block) || (block && !size) ||
        !heap_passes(&this_heap, FROM_MALLOC, size))
        return counted_realloc(block, size);
    this_heap.tally->frees += block != NULL;
    return shortcut.realloc(block, size);
}

void *reallocarray(void *block, size_t count, size_t size)
{
    size_t total;
    if (!__builtin_mul_overflow(count, size, &total))
        return (first_realloc ?: realloc)(block, total);
    errno = ENOMEM;
    return NULL;
}

void *memalign(size_t alignment, size_t size)
{
    return COUNTED(size, IN_ALLOCATOR(NEXT(memalign)(alignment, size)));
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return COUNTED(size, IN_ALLOCATOR(NEXT(aligned_alloc)(alignment, size)));
}

int posix_memalign(void **result, size_t alignment, size_t size)
{
    int failure;
    COUNTED(size, (failure = IN_ALLOCATOR(NEXT(posix_memalign)(result, alignment, size)))
                      ? NULL
                      : *result);
    return failure;
}

void *valloc(size_t size)
{
    return COUNTED(size, IN_ALLOCATOR(NEXT(valloc)(size)));
}

#ifdef __GLIBC__
void *pvalloc(size_t size)
{
    return COUNTED(size, IN_ALLOCATOR(NEXT(pvalloc)(size)));
}
#endif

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
const struct pool_hooks exported_pool_hooks = {
    .alloc = pool_alloc, .free = pool_free, .free_range = heap_free_range};
