/* Threads that come and go, a fork, a longjmp and a signal, with any C library. */
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

enum {
    WAVES = 100,
    THREADS_IN_A_WAVE = 3
};

static jmp_buf landing;
static _Thread_local int leaves;

KEPT void own_leaf(void)
{
    leaves++;
}

KEPT void *own_thread(void *exits)
{
    errno = EDOM;
    own_leaf();
    CHECK(leaves == 1 && errno == EDOM);
    if (exits)
        pthread_exit(NULL);
    return NULL;
}

KEPT void own_jump(void)
{
    longjmp(landing, 1);
}

KEPT void own_handler(int number)
{
    (void)number;
    own_leaf();
    NO_TAIL_CALL();
}

KEPT void own_child(void)
{
    own_leaf();
    NO_TAIL_CALL();
}

KEPT void own_root(void)
{
    if (!setjmp(landing))
        own_jump();
    CHECK(signal(SIGUSR1, own_handler) != SIG_ERR && raise(SIGUSR1) == 0);
    if (fork() == 0) {
        own_child();
        _exit(0);
    }
    int status;
    CHECK(wait(&status) > 0 && status == 0);
    own_leaf();
    NO_TAIL_CALL();
}

int main(void)
{
    for (int wave = 0; wave < WAVES; wave++) {
        pthread_t threads[THREADS_IN_A_WAVE];
        for (int i = 0; i < THREADS_IN_A_WAVE; i++)
            CHECK(pthread_create(&threads[i], NULL, own_thread, i ? NULL : threads) == 0);
        for (int i = 0; i < THREADS_IN_A_WAVE; i++)
            CHECK(pthread_join(threads[i], NULL) == 0);
    }
    own_root();
    printf("%d leaves\n", leaves);
    return 0;
}
