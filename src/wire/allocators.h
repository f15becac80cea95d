/*
 * The allocators' entry points, by how they are called. The planner hooks them by these names, and
 * the runtime has a wrapper for each form: see runtime/heap/heap_wrappers.c.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

enum allocator_form {
    FORM_NONE,
    FORM_MALLOC,      /* (size, ...) */
    FORM_MEMALIGN,    /* (any, size, ...) */
    FORM_CALLOC,      /* (count, size, ...) */
    FORM_HEAP_CALLOC, /* (any, count, size, ...) */
    FORM_POSIX_MEMALIGN,
    FORM_NEW,          /* as malloc, but it may throw */
    FORM_REALLOC,      /* (block, size, ...) */
    FORM_REALLOCARRAY, /* (block, count, size, ...) */
    FORM_HEAP_REALLOC, /* (any, block, size, ...) */
    FORM_XALLOCX,      /* as realloc, in place; it returns the block's real size */
    FORM_FREE,         /* (block, ...) */
    FORM_OWN_WORK,     /* what it allocates and maps is not the program's */
    FORM_MMAP,
    FORM_MUNMAP,
    FORM_MREMAP,
    FORM_MPROTECT,
    ALLOCATOR_FORMS,
};

enum {
    HEAP_STUB_SIZE = 16 /* there is one for each form, in order */
};

#define HEAP_STUBS_SYMBOL "dwell_heap_stubs"

/* An allocator's names have one of these in front. */
#define ALLOCATOR_PREFIXES "", "je_", "_rjem_", "tc_", "mi_"

/* `words` has a space before and after each. */
static inline bool is_among_words(const char *words, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = words; length && (at = strstr(at + 1, word));)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static inline enum allocator_form allocator_form_of(const char *prefix, const char *symbol)
{
    static const struct {
        enum allocator_form form;
        const char *of_any;
        const char *of_mimalloc;
        const char *of_tcmalloc;
    } forms[] = {
        {FORM_MALLOC, " malloc valloc pvalloc mallocx ",
         " zalloc malloc_small zalloc_small malloc_aligned zalloc_aligned malloc_aligned_at "
         "zalloc_aligned_at ",
         " malloc_skip_new_handler "},
        {FORM_MEMALIGN, " memalign aligned_alloc ",
         " heap_malloc heap_zalloc heap_malloc_small heap_malloc_aligned heap_zalloc_aligned ",
         " "},
        {FORM_CALLOC, " calloc ", " mallocn calloc_aligned ", " "},
        {FORM_HEAP_CALLOC, " ", " heap_calloc heap_mallocn heap_calloc_aligned ", " "},
        {FORM_POSIX_MEMALIGN, " posix_memalign ", " ", " "},
        {FORM_NEW, " ", " new new_aligned new_nothrow new_aligned_nothrow ",
         " new newarray new_nothrow newarray_nothrow new_aligned newarray_aligned "},
        {FORM_REALLOC, " realloc rallocx ", " rezalloc realloc_aligned rezalloc_aligned ", " "},
        {FORM_REALLOCARRAY, " ", " reallocn recalloc reallocarray ", " "},
        {FORM_HEAP_REALLOC, " ", " heap_realloc heap_rezalloc heap_realloc_aligned ", " "},
        {FORM_XALLOCX, " xallocx ", " ", " "},
        {FORM_FREE, " free cfree dallocx sdallocx free_sized free_aligned_sized ",
         " free_size free_aligned free_size_aligned ",
         " delete deletearray delete_sized deletearray_sized delete_aligned deletearray_aligned "},
    };
    if (strncmp(symbol, prefix, strlen(prefix)) != 0)
        return FORM_NONE;
    const char *name = symbol + strlen(prefix);
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
        if (is_among_words(forms[i].of_any, name) ||
            (*prefix == 'm' && is_among_words(forms[i].of_mimalloc, name)) ||
            (*prefix == 't' && is_among_words(forms[i].of_tcmalloc, name)))
            return forms[i].form;
    return FORM_NONE;
}

/* For the mangled names of the standard operator new and operator delete. */
static inline enum allocator_form operator_form_of(const char *symbol)
{
    if (!strncmp(symbol, "_Znwm", 5) || !strncmp(symbol, "_Znam", 5))
        return !symbol[5] || is_among_words(" RKSt9nothrow_t St11align_val_t "
                                            "St11align_val_tRKSt9nothrow_t ",
                                            symbol + 5)
                   ? FORM_NEW
                   : FORM_NONE;
    if (!strncmp(symbol, "_ZdlPv", 6) || !strncmp(symbol, "_ZdaPv", 6))
        return !symbol[6] || is_among_words(" m RKSt9nothrow_t St11align_val_t mSt11align_val_t "
                                            "St11align_val_tRKSt9nothrow_t ",
                                            symbol + 6)
                   ? FORM_FREE
                   : FORM_NONE;
    return FORM_NONE;
}

enum {
    ALLOCATOR_FAMILIES = sizeof(const char *[]){ALLOCATOR_PREFIXES} / sizeof(const char *)
};

static inline const char *allocator_prefix(int family)
{
    static const char *const prefixes[] = {ALLOCATOR_PREFIXES};
    return prefixes[family];
}

/*
 * Which allocators a module holds. A program may have a `tc_free` or a `malloc` of its own that is
 * something else, so one name is not enough. Zeroed, it has seen no symbol.
 */
struct allocator_census {
    unsigned forms[ALLOCATOR_FAMILIES]; /* a bit for each */
};

static inline void allocator_census_add(struct allocator_census *census, const char *symbol)
{
    /* This spares nearly all of a large program's symbols the search. */
    if (!strstr(symbol, "alloc") && !strstr(symbol, "free"))
        return;
    for (int family = 0; family < ALLOCATOR_FAMILIES; family++)
        census->forms[family] |= 1U << allocator_form_of(allocator_prefix(family), symbol);
}

static inline bool allocator_census_has(const struct allocator_census *census, int family)
{
    return census->forms[family] >> FORM_MALLOC & census->forms[family] >> FORM_FREE & 1;
}

static inline bool allocator_census_has_any(const struct allocator_census *census)
{
    for (int family = 0; family < ALLOCATOR_FAMILIES; family++)
        if (allocator_census_has(census, family))
            return true;
    return false;
}

static inline enum allocator_form allocator_census_form_of(const struct allocator_census *census,
                                                           const char *symbol)
{
    enum allocator_form form = FORM_NONE;
    for (int family = 0; !form && family < ALLOCATOR_FAMILIES; family++)
        if (allocator_census_has(census, family))
            form = allocator_form_of(allocator_prefix(family), symbol);
    return form;
}
