/*
 * Ten threads use one stack in turn, each with the id of the first as its argument. libc keeps that
 * beside the thread's own id, as it does the stack's sizes, which can equal an id too.
 */
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

static long last_tid;
static int leaves;

KEPT void own_leaf(void)
{
    leaves++;
}

static void *run(void *first_tid)
{
    last_tid = syscall(SYS_gettid);
    if (leaves || last_tid == (long)first_tid)
        own_leaf();
    return NULL;
}

int main(void)
{
    long first_tid = 0;
    while (leaves < 10) {
        /* Another process may take the next id, and then it is guessed again. */
        if (!leaves)
            first_tid = last_tid + 1;
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, run, (void *)first_tid) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
    }
    return 0;
}
