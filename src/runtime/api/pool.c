#include <dlfcn.h>
#include <dwell.h>
#include <errno.h>
#include <stdlib.h>

#include "runtime/core/pool_hooks.h"
#include "wire/session.h"

static const struct pool_hooks *hooks;

/* Early, so that a program's own constructors can report blocks also when it links statically. */
__attribute__((constructor(101))) static void find_hooks(void)
{
    int saved_errno = errno;
    if (getenv(SESSION_VARIABLE) && !(hooks = dlsym(RTLD_DEFAULT, POOL_HOOKS_SYMBOL)))
        dlerror();
    errno = saved_errno;
}

void dwell_heap_alloc(const void *block, size_t size)
{
    if (hooks)
        hooks->alloc(block, size);
}

void dwell_heap_free(const void *block)
{
    if (hooks)
        hooks->free(block);
}

void dwell_heap_free_range(const void *start, size_t size)
{
    if (hooks)
        hooks->free_range(start, size);
}
