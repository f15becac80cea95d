/*
 * Interposes C++'s operator new and operator delete. The standard library's versions call malloc
 * and free, where they are counted, so for those we only jump. An allocator such as tcmalloc has
 * versions that bypass malloc, and those are counted here.
 *
 * A C program has no such operators in its global scope. A C++ plugin that it loads later must bind
 * to the ones in its own scope, which may be custom, but ours would be found first. So a wrapper
 * with nothing to forward to removes itself from this library's dynamic symbol table.
 */
#include <link.h>
#include <stdlib.h>

#include "runtime/heap/heap_hooks.h"

#include "runtime/heap/heap_redirect.h"

/* Every form takes a size or a block, and then up to two more words, which we pass along. */
typedef void *new_function(size_t size, uintptr_t second, uintptr_t third);
typedef void delete_function(void *block, uintptr_t second, uintptr_t third);

#define WITH_ARRAY_FORM(action, single, array, suffix, ...) \
    action(single##suffix, __VA_ARGS__) action(array##suffix, __VA_ARGS__)
#define NEW_FORM(action, ...) WITH_ARRAY_FORM(action, Znwm, Znam, __VA_ARGS__)
#define DELETE_FORM(action, suffix) WITH_ARRAY_FORM(action, ZdlPv, ZdaPv, suffix, 0)

/* The rest of the mangled name, and whether the second word is an alignment. */
#define EACH_NEW(action) \
    NEW_FORM(action, , false) \
    NEW_FORM(action, RKSt9nothrow_t, false) \
    NEW_FORM(action, St11align_val_t, true) \
    NEW_FORM(action, St11align_val_tRKSt9nothrow_t, true)

#define EACH_DELETE(action) \
    DELETE_FORM(action, ) \
    DELETE_FORM(action, m) \
    DELETE_FORM(action, RKSt9nothrow_t) \
    DELETE_FORM(action, St11align_val_t) \
    DELETE_FORM(action, mSt11align_val_t) \
    DELETE_FORM(action, St11align_val_tRKSt9nothrow_t)

struct operator_target {
    void *function; /* NULL if the program had no C++ library when it started */
    void *shortcut; /* the same, if it needs no counting here; or else NULL */
};

#define TARGET(name, unused) static struct operator_target next_##name;
EACH_NEW(TARGET)
EACH_DELETE(TARGET)

static void resolve(struct operator_target *target, const char *name, bool is_allocators)
{
    target->function = dlsym(RTLD_NEXT, name);
    target->shortcut = is_allocators ? NULL : target->function;
}

void heap_hooks_resolve_operators(void *next_malloc)
{
    void *plain = dlsym(RTLD_NEXT, "_Znwm");
    bool is_allocators = plain && module_of(plain) == module_of(next_malloc);
#define RESOLVE(name, unused) resolve(&next_##name, "_" #name, is_allocators);
    EACH_NEW(RESOLVE)
    EACH_DELETE(RESOLVE)
    /*
     * A successful dlsym clears the error of a failed one. So would dlerror, but that takes the
     * locale's lock, which the caller of this first malloc may hold, as newlocale does.
     */
#ifdef __GLIBC__
    (void)dlsym(RTLD_NEXT, "malloc");
#else
    dlerror(); /* none of that holds in musl */
#endif
#define WITHDRAW(name, unused) \
    if (!next_##name.function) \
        heap_withdraw_symbol("_" #name);
    EACH_NEW(WITHDRAW)
    EACH_DELETE(WITHDRAW)
}

/* For a weak reference, which was bound before the wrapper could withdraw. */
static void *new_from_malloc(size_t size, size_t alignment)
{
    size_t nonzero = size ? size : 1;
    if (!alignment)
        return malloc(nonzero);
    size_t rounded = (nonzero + alignment - 1) & -alignment;
    return rounded ? aligned_alloc(alignment, rounded) : NULL;
}

/* The counting is out of line, so that the usual path is one jump and needs no frame. */
#define DEFINE_NEW(name, is_aligned) \
    __attribute__((noinline)) static void *count_##name(size_t size, uintptr_t second, \
                                                        uintptr_t third) \
    { \
        if (!next_##name.function) \
            heap_hooks_resolve(); \
        if (!next_##name.function) \
            return new_from_malloc(size, (is_aligned) ? second : 0); \
        return COUNTED( \
            size, IN_OPERATOR_NEW(((new_function *)next_##name.function)(size, second, third))); \
    } \
    EXPORTED new_function hook_##name __asm__("_" #name); \
    void *hook_##name(size_t size, uintptr_t second, uintptr_t third) \
    { \
        if (next_##name.shortcut) \
            return ((new_function *)next_##name.shortcut)(size, second, third); \
        return count_##name(size, second, third); \
    }

#define DEFINE_DELETE(name, unused) \
    __attribute__((noinline)) static void count_##name(void *block, uintptr_t second, \
                                                       uintptr_t third) \
    { \
        if (!next_##name.function) \
            heap_hooks_resolve(); \
        heap_note_free(FROM_MALLOC, block); \
        if (next_##name.function) \
            FREE_COUNTED(block, ((delete_function *)next_##name.function)(block, second, third)); \
        else \
            free(block); \
    } \
    EXPORTED delete_function hook_##name __asm__("_" #name); \
    void hook_##name(void *block, uintptr_t second, uintptr_t third) \
    { \
        if (next_##name.shortcut) \
            ((delete_function *)next_##name.shortcut)(block, second, third); \
        else \
            count_##name(block, second, third); \
    }

EACH_NEW(DEFINE_NEW)
EACH_DELETE(DEFINE_DELETE)
