/* An allocator whose functions are built on one another, with other sizes and addresses. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    HEADER = 16
};

static char arena[64 << 20];
static size_t used;

void *memalign(size_t alignment, size_t size);
void *malloc(size_t size);
void *calloc(size_t count, size_t size);
void *realloc(void *block, size_t size);
void free(void *block);
size_t malloc_usable_size(void *block);

void *memalign(size_t alignment, size_t size)
{
    char *start = arena + __atomic_fetch_add(&used, size + alignment, __ATOMIC_RELAXED);
    return start + (-(uintptr_t)start & (alignment - 1));
}

void *malloc(size_t size)
{
    size_t *header = memalign(HEADER, size + HEADER);
    *header = size;
    return (char *)header + HEADER;
}

void *calloc(size_t count, size_t size)
{
    return malloc(count * size + 1);
}

size_t malloc_usable_size(void *block)
{
    return block ? *(size_t *)((char *)block - HEADER) : 0;
}

void *realloc(void *block, size_t size)
{
    void *moved = malloc(size + 1);
    size_t old_size = malloc_usable_size(block);
    if (block)
        memcpy(moved, block, old_size < size ? old_size : size);
    free(block);
    return moved;
}

void free(void *block)
{
    (void)block;
}
