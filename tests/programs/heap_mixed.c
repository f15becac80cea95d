/* One call site allocates tiny, middling and huge blocks. Prints the true count of each size. */
#include "burn.h"

DISTINCT static void one_site(size_t size)
{
    free(used(malloc(size)));
}

int main(void)
{
    enum {
        ROUNDS = 2000,
        TINY = 16,
        TINY_EACH_ROUND = 4000,
        MIDDLING = 300000,
        HUGE = 4 << 20
    };
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < TINY_EACH_ROUND; i++)
            one_site(TINY);
        one_site(MIDDLING);
        one_site(HUGE);
    }
    printf("one_site %d %d\n", ROUNDS * TINY_EACH_ROUND, TINY);
    printf("one_site %d %d\none_site %d %d\n", ROUNDS, MIDDLING, ROUNDS, HUGE);
    return 0;
}
