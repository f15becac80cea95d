/* Mixes work with calls that a signal would interrupt, and that are never restarted. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "burn.h"

static void *work_and_wait(void *unused)
{
    int epoll = epoll_create1(0);
    sigset_t all;
    sigset_t none;
    sigfillset(&all);
    sigemptyset(&none);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    const struct timespec moment = {.tv_nsec = 50000};
    for (int i = 0; i < 200; i++) {
        BURN(2);
        CHECK(nanosleep(&moment, NULL) == 0);
        CHECK(ppoll(NULL, 0, &moment, &none) == 0);
        CHECK(pselect(0, NULL, NULL, NULL, &moment, &none) == 0);
        CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, 1) == 0);
        CHECK(sigtimedwait(&all, NULL, &moment) < 0 && errno == EAGAIN);
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work_and_wait, NULL) == 0);
    work_and_wait(NULL);
    return pthread_join(thread, NULL);
}
