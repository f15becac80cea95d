/* Each way to allocate has a function, which frees one block of 4,096 bytes and keeps one. */
#include <cstring>
#include <malloc.h>
#include <new>
#include <string>

#include "burn.h"

constexpr size_t size = 4096;
constexpr std::align_val_t wide{256};
using std::nothrow;

#define WAY(name, allocate, release) \
    DISTINCT static void by_##name() \
    { \
        void *block = used(allocate); \
        CHECK(block != nullptr && malloc_usable_size(block) >= size); \
        release; \
        used(allocate); \
    }

static char text[size];

static inline __attribute__((always_inline)) void *posix_block()
{
    void *block = nullptr;
    CHECK(posix_memalign(&block, 64, size) == 0);
    return block;
}

/* clang-format off */
#define EACH_WAY(way) \
    way(malloc, malloc(size), free(block)) \
    way(calloc, calloc(4, size / 4), free(block)) \
    way(realloc, realloc(used(nullptr), size), free(block)) \
    way(reallocarray, reallocarray(used(nullptr), 4, size / 4), free(block)) \
    way(memalign, memalign(64, size), free(block)) \
    way(aligned_alloc, aligned_alloc(64, size), free(block)) \
    way(posix_memalign, posix_block(), free(block)) \
    way(valloc, valloc(size), free(block)) \
    way(strdup, strdup(text), free(block)) \
    way(new, operator new(size), operator delete(block)) \
    way(new_sized, operator new(size), operator delete(block, size)) \
    way(new_nothrow, operator new(size, nothrow), operator delete(block, nothrow)) \
    way(new_aligned, operator new(size, wide), operator delete(block, wide)) \
    way(new_aligned_sized, operator new(size, wide), operator delete(block, size, wide)) \
    way(new_aligned_nothrow, operator new(size, wide, nothrow), \
        operator delete(block, wide, nothrow)) \
    way(array, operator new[](size), operator delete[](block)) \
    way(array_sized, operator new[](size), operator delete[](block, size)) \
    way(array_nothrow, operator new[](size, nothrow), operator delete[](block, nothrow)) \
    way(array_aligned, operator new[](size, wide), operator delete[](block, wide)) \
    way(array_aligned_sized, operator new[](size, wide), operator delete[](block, size, wide)) \
    way(array_aligned_nothrow, operator new[](size, wide, nothrow), \
        operator delete[](block, wide, nothrow))
/* clang-format on */

/* NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the kept blocks are what is tested. */
EACH_WAY(WAY)

int main()
{
    memset(text, 'x', size - 1);
#define CALL(name, allocate, release) by_##name();
    EACH_WAY(CALL)
    /* Allocators round differently, so this tells which one served it. */
    printf("%zu\n", malloc_usable_size(used(malloc(20000))));
}
