#include "runtime/heap/heap_wrappers.h"

#include "runtime/heap/heap_counting.h"
#include "runtime/heap/heap_stubs.h"
#include "runtime/heap/mapping_log.h"

#ifdef INJECTED
#include "runtime/heap/heap_slots.h"
#else
#define heap_thread_at_hand() (&this_heap)
#endif

/* Named like a GCC clone of `shown_as`, so that reports count it as that function. */
#define CLONE(name, shown_as, number) \
    static __attribute__((used, noinline)) any_wrapper name __asm__(#shown_as ".part." #number); \
    static uintptr_t name(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth, \
                          uintptr_t fifth, any_function *original)
#define WRAPPER(shown_as) CLONE(wrap_##shown_as, shown_as, 1)
#define SHORTCUT(shown_as) CLONE(shorten_##shown_as, shown_as, 2)

#define FORWARD() ((void *)original(first, second, third, fourth, fifth))
#define TO_WRAPPER(shown_as) wrap_##shown_as(first, second, third, fourth, fifth, original)

typedef uintptr_t any_wrapper(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth,
                              uintptr_t fifth, any_function *original);

WRAPPER(malloc)
{
    return (uintptr_t)COUNTED(first, IN_ALLOCATOR(FORWARD()));
}

WRAPPER(memalign)
{
    return (uintptr_t)COUNTED(second, IN_ALLOCATOR(FORWARD()));
}

WRAPPER(calloc)
{
    return (uintptr_t)COUNTED(first * second, IN_ALLOCATOR(FORWARD()));
}

WRAPPER(mi_heap_calloc)
{
    return (uintptr_t)COUNTED(second * third, IN_ALLOCATOR(FORWARD()));
}

WRAPPER(posix_memalign)
{
    uintptr_t failure;
    COUNTED(third, (int)(failure = (uintptr_t)IN_ALLOCATOR(FORWARD())) ? NULL : *(void **)first);
    return failure;
}

WRAPPER(_Znwm)
{
    return (uintptr_t)COUNTED(first, IN_OPERATOR_NEW(FORWARD()));
}

WRAPPER(realloc)
{
    return (uintptr_t)COUNTED(second, RESIZED((void *)first, second, FORWARD()));
}

WRAPPER(reallocarray)
{
    size_t size = __builtin_mul_overflow(second, third, &size) ? SIZE_MAX : size;
    return (uintptr_t)COUNTED(size, RESIZED((void *)first, size, FORWARD()));
}

WRAPPER(mi_heap_realloc)
{
    return (uintptr_t)COUNTED(third, RESIZED((void *)second, third, FORWARD()));
}

WRAPPER(xallocx)
{
    uintptr_t real_size;
    COUNTED(second, RESIZED((void *)first, second,
                            (real_size = (uintptr_t)FORWARD()) >= second ? (void *)first : NULL));
    return real_size;
}

WRAPPER(free)
{
    heap_note_free(FROM_MALLOC, (void *)first);
    FREE_COUNTED(first, IN_ALLOCATOR(FORWARD()));
    return 0;
}

/*
 * Nearly every call is the program's own, of a block that is not sampled. The shortcuts count such
 * a call before they forward it, so they need to save no arguments. The rest go to the wrappers.
 */
#define FORWARD_MARKED(thread) \
    ({ \
        (thread)->outer_hook = machine_stack_pointer(); \
        void *result_ = FORWARD(); \
        (thread)->outer_hook = 0; \
        (uintptr_t) result_; \
    })

static inline bool is_outermost(const struct heap_thread *thread)
{
    return __builtin_expect(thread && !thread->outer_hook, true);
}

SHORTCUT(malloc)
{
    struct heap_thread *thread = heap_thread_at_hand();
    if (is_outermost(thread) && heap_passes(thread, FROM_MALLOC, first))
        return FORWARD_MARKED(thread);
    /* glibc's realloc calls malloc, and some programs allocate with nothing else. */
    return thread && heap_call_is_nested_in(thread) ? (uintptr_t)FORWARD() : TO_WRAPPER(malloc);
}

SHORTCUT(realloc)
{
    struct heap_thread *thread = heap_thread_at_hand();
    return !first && is_outermost(thread) && heap_passes(thread, FROM_MALLOC, second)
               ? FORWARD_MARKED(thread)
               : TO_WRAPPER(realloc);
}

SHORTCUT(free)
{
    if (!first)
        return (uintptr_t)FORWARD();
    struct heap_thread *thread = heap_thread_at_hand();
    if (heap_may_be_sampled(FROM_MALLOC, (void *)first) || !is_outermost(thread) || !thread->tally)
        return TO_WRAPPER(free);
    thread->tally->frees++;
    return FORWARD_MARKED(thread);
}

WRAPPER(allocator_work)
{
    return (uintptr_t)IN_ALLOCATOR(FORWARD());
}

static __attribute__((used)) void *wrap_mmap(void *address, size_t size, int protection, int flags,
                                             int descriptor, off_t offset,
                                             __typeof__(mmap) *original) __asm__("mmap.part.1");
static void *wrap_mmap(void *address, size_t size, int protection, int flags, int descriptor,
                       off_t offset, __typeof__(mmap) *original)
{
    return LOGGED_MMAP(size, protection, flags,
                       original(address, size, protection, flags, descriptor, offset));
}

WRAPPER(munmap)
{
    mapping_log_unmap(first, second);
    return (uintptr_t)FORWARD();
}

WRAPPER(mremap)
{
    return (uintptr_t)LOGGED_MREMAP(first, second, third, FORWARD());
}

WRAPPER(mprotect)
{
    uintptr_t failure = (uintptr_t)FORWARD();
    if (!(int)failure)
        mapping_log_protect(first, second, (int)third);
    return failure;
}
