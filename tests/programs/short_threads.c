/* Does all its work in thousands of threads, each shorter than a sampling period.
 * Prints the milliseconds of CPU time that it took. */
#include <pthread.h>

#include "burn.h"

DISTINCT static void *brief_work(void *unused)
{
    for (long step = 0; step < 300000; step++)
        __asm__ volatile("");
    return unused;
}

int main(void)
{
    for (int i = 0; i < 10000; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, brief_work, NULL) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
    }
    printf("%ld\n", clock() / (CLOCKS_PER_SEC / 1000));
    return 0;
}
