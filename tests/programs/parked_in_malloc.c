/* Its allocator answers each line of input, and so it is nearly always inside that. */
#include "burn.h"

KEPT void *je_malloc(size_t size)
{
    puts("inside");
    fflush(stdout);
    return getchar() == EOF ? NULL : used(malloc(size));
}

KEPT void je_free(void *block)
{
    free(used(block));
    NO_TAIL_CALL();
}

int main(void)
{
    for (void *block; (block = je_malloc(16));)
        je_free(block);
    return 0;
}
