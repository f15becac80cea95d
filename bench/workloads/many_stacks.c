/* Allocates once at each of 2,097,152 distinct stacks, in no order. */
#include <stdlib.h>

/* Being weak, it is not inlined, or folded with its twin. */
#define CALLED __attribute__((weak, noinline))

enum {
    DEPTH = 21
};

static void *volatile block;

void left(unsigned path, int depth);
void right(unsigned path, int depth);

static inline __attribute__((always_inline)) void descend(unsigned path, int depth)
{
    if (depth)
        (path & 1 ? left : right)(path >> 1, depth - 1);
    else
        free(block = malloc(64));
    __asm__ volatile(""); /* not a tail call */
}

CALLED void left(unsigned path, int depth)
{
    descend(path, depth);
}

CALLED void right(unsigned path, int depth)
{
    descend(path, depth);
}

int main(void)
{
    /* This generator takes each value of its low bits once before it repeats. */
    unsigned path = 0;
    for (unsigned i = 0; i < 1U << DEPTH; i++, path = path * 1664525 + 1013904223)
        descend(path, DEPTH);
    return 0;
}
