#include "runtime/heap/heap_wrappers.h"

#include "runtime/heap/heap_counting.h"
#include "runtime/heap/heap_wrappers_x86_64.h"
#include "runtime/heap/mapping_log.h"

/* Named like a GCC clone of `shown_as`, so that reports count it as that function. */
#define WRAPPER(shown_as) \
    static __attribute__((used)) uintptr_t wrap_##shown_as( \
        uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth, uintptr_t fifth, \
        any_function *original) __asm__(#shown_as ".part.1"); \
    static uintptr_t wrap_##shown_as(uintptr_t first, uintptr_t second, uintptr_t third, \
                                     uintptr_t fourth, uintptr_t fifth, any_function *original)

#define FORWARD() ((void *)original(first, second, third, fourth, fifth))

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
