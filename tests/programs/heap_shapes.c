/* The shapes that break heap profilers. Each keeps or frees blocks of a size of its own. */
#include <errno.h>
#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

DISTINCT static void before_libc(void)
{
    used(malloc(2000));
}

__attribute__((section(".preinit_array"), used)) static void (*const preinit)(void) = before_libc;

__attribute__((constructor)) DISTINCT static void before_main(void)
{
    used(malloc(2001));
}

static pthread_key_t key;

/* It asks to be run again, so that it is also in the last round of destructors. */
DISTINCT static void thread_destructor(void *value)
{
    used(malloc(2002));
    pthread_setspecific(key, value);
}

DISTINCT static void *asks_for_its_stack(void *unused)
{
    pthread_attr_t attributes;
    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
    pthread_attr_destroy(&attributes);
    pthread_setspecific(key, &key);
    return unused;
}

DISTINCT static void *allocates_for_another(void *unused)
{
    (void)unused;
    return used(malloc(2003));
}

static void *on_thread(void *(*start)(void *))
{
    pthread_t thread;
    void *result;
    CHECK(pthread_create(&thread, NULL, start, NULL) == 0 && pthread_join(thread, &result) == 0);
    return result;
}

static atomic_bool stop;
static void *_Atomic mailbox;

/* Blocks pass between threads, and their addresses are used again at once. */
DISTINCT static void *trades_blocks(void *unused)
{
    while (!stop)
        free(atomic_exchange(&mailbox, malloc(2004)));
    return unused;
}

DISTINCT static void in_child(void)
{
    free(mailbox);
    used(malloc(2005));
}

static void fork_while_others_allocate(void)
{
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        CHECK(pthread_create(&threads[i], NULL, trades_blocks, NULL) == 0);
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (child == 0) {
            in_child();
            _exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    stop = 1;
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    free(mailbox);
}

DISTINCT static void fails_to_grow(void)
{
    volatile size_t too_much = SIZE_MAX / 2;
    void *kept = used(malloc(2006));
    void *freed = used(malloc(2007));
    CHECK(!realloc(used(kept), too_much) && errno == ENOMEM);
    CHECK(!realloc(used(freed), too_much));
    CHECK(!used(calloc(too_much, 4)) && !reallocarray(used(kept), too_much, 4));
    free(freed);
}

DISTINCT static void grows(void)
{
    used(realloc(used(malloc(2008)), 200000));
}

DISTINCT static void keeps_errno(void)
{
    feclearexcept(FE_ALL_EXCEPT);
    for (int i = 0; i < 5000; i++) {
        *(volatile int *)&errno = EDOM;
        free(used(malloc(2009)));
        CHECK(*(volatile int *)&errno == EDOM);
    }
    CHECK(!fetestexcept(FE_ALL_EXCEPT));
}

int main(void)
{
    CHECK(pthread_key_create(&key, thread_destructor) == 0);
    on_thread(asks_for_its_stack);
    free(on_thread(allocates_for_another));
    fork_while_others_allocate();
    fails_to_grow();
    grows();
    keeps_errno();
    return 0;
}
