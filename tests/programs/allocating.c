/* Allocates and maps known amounts at each line of input; with an argument, once and at once. */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

#define MIB ((size_t)1 << 20)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

#if defined(JEMALLOC)
#include <jemalloc/jemalloc.h>
KEPT static void own_entry_points(void)
{
    used(rallocx(used(mallocx(100, 0)), 3000, 0));
    sdallocx(used(mallocx(500, 0)), 500, 0);
    dallocx(used(mallocx(400, 0)), 0);
}
#elif defined(TCMALLOC)
#include <gperftools/tcmalloc.h>
KEPT static void own_entry_points(void)
{
    used(tc_realloc(used(tc_malloc(100)), 3000));
    tc_free_sized(used(tc_malloc(500)), 500);
    tc_free(used(tc_malloc_skip_new_handler(400)));
}
#elif defined(MIMALLOC)
#include <mimalloc.h>
KEPT static void own_entry_points(void)
{
    used(mi_realloc(used(mi_zalloc(100)), 3000));
    mi_free_size(used(mi_malloc_aligned(500, 4)), 500);
    mi_free(used(mi_heap_malloc(mi_heap_get_default(), 400)));
}
#else
KEPT static void own_entry_points(void)
{
}
#endif

KEPT static void keeps(void)
{
    void *aligned;
    used(malloc(1000));
    used(calloc(10, 200));
    used(realloc(used(realloc(used(NULL), 50)), 3000));
    CHECK(posix_memalign(&aligned, 64, 4000) == 0);
    used(reallocarray(used(malloc(10)), 10, 500));
}

KEPT static void frees(void)
{
    free(used(malloc(10 * MIB)));
    free(used(aligned_alloc(64, 640)));
}

KEPT static void maps_and_trims(void)
{
    char *start = mmap(NULL, 48 * MIB, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
    CHECK(munmap(start + 8 * MIB, 16 * MIB) == 0);
    memset(start, 1, 8 * MIB);
    memset(start + 24 * MIB, 1, 24 * MIB);
}

KEPT static char *maps_first(void)
{
    return used(mmap(NULL, MIB, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0));
}

KEPT static void remaps(char *start)
{
    CHECK(mremap(start, MIB, (size_t)1 << 50, 0) == MAP_FAILED);
    CHECK(mremap(start, MIB, 5 * MIB, MREMAP_MAYMOVE) != MAP_FAILED);
}

KEPT static void reserves(void)
{
    char *start = mmap(NULL, 1024 * MIB, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(mprotect(start + MIB, 3 * MIB, PROT_READ | PROT_WRITE) == 0);
}

KEPT static void unmaps_all(void)
{
    CHECK(munmap(mmap(NULL, 2 * MIB, PROT_READ, ANONYMOUS, -1, 0), 2 * MIB) == 0);
}

static void *in_thread(void *unused)
{
    keeps();
    frees();
    return unused;
}

int main(int count, char **arguments)
{
    (void)arguments;
    puts("done");
    fflush(stdout);
    for (char line[16]; count > 1 || fgets(line, sizeof line, stdin);) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, in_thread, NULL) == 0 && !pthread_join(thread, NULL));
        own_entry_points();
        maps_and_trims();
        remaps(maps_first());
        reserves();
        unmaps_all();
        puts("done");
        fflush(stdout);
        if (count > 1)
            break;
    }
    return 0;
}
