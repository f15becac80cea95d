/* Works in named threads, which block every signal as servers' workers do. */
#include <pthread.h>
#include <signal.h>
#include <threads.h>
#include <unistd.h>

#include "burn.h"

DISTINCT static void *posix_worker(void *name)
{
    pthread_setname_np(pthread_self(), name);
    BURN(300);
    return name;
}

DISTINCT static int c11_worker(void *unused)
{
    (void)unused;
    BURN(300);
    return -7;
}

int main(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    static char *names[] = {"alpha", "beta"};
    pthread_t posix[2];
    thrd_t c11;
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&posix[i], NULL, posix_worker, names[i]) == 0);
    CHECK(thrd_create(&c11, c11_worker, NULL) == thrd_success);
    /* glibc spreads this over the threads with a signal. */
    for (int i = 0; i < 20; i++)
        CHECK(setuid(getuid()) == 0);
    for (int i = 0; i < 2; i++) {
        void *result;
        CHECK(pthread_join(posix[i], &result) == 0 && result == names[i]);
    }
    int result;
    CHECK(thrd_join(c11, &result) == thrd_success && result == -7);
    return 0;
}
