/* Ten threads use one stack in turn. The id of the first is also the size of the stack's guard. */
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

static size_t guard_size;
static long last_tid;
static int leaves;

KEPT void own_leaf(void)
{
    leaves++;
}

static void *run(void *unused)
{
    last_tid = syscall(SYS_gettid);
    if (leaves || (size_t)last_tid == guard_size)
        own_leaf();
    return unused;
}

int main(void)
{
    pthread_attr_t attributes;
    CHECK(pthread_attr_init(&attributes) == 0);
    while (leaves < 10) {
        /* Another process may take the next id, and then it is guessed again. */
        if (!leaves)
            guard_size = (size_t)last_tid + 1;
        pthread_t thread;
        CHECK(pthread_attr_setguardsize(&attributes, guard_size) == 0);
        CHECK(pthread_create(&thread, &attributes, run, NULL) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
    }
    return 0;
}
