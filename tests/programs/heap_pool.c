/* An arena that reports its blocks. Prints which module its malloc is from. */
#include <dlfcn.h>
#include <dwell.h>

#include "burn.h"

enum {
    ARENA_SIZE = 1 << 20
};

DISTINCT static void *carve(char **next, size_t size)
{
    dwell_heap_alloc(*next, size);
    *next += size;
    return *next - size;
}

DISTINCT static char *make_arena(void)
{
    return used(malloc(ARENA_SIZE));
}

int main(void)
{
    char *arena = make_arena();
    char *next = arena;
    for (int i = 0; i < 1000; i++)
        carve(&next, 100);
    dwell_heap_free_range(arena, ARENA_SIZE);
    next = arena;
    dwell_heap_free(carve(&next, 200));
    carve(&next, 300);
    Dl_info info;
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "malloc"), &info));
    puts(info.dli_fname);
    return 0;
}
