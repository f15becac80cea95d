/* Waits in the system calls that its arguments name, a thread for each, until its input ends.
 * It fails if one of them is interrupted, returns early or does only part of its work. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "burn.h"

enum {
    WAIT_MS = 200,
    TICK_MS = 10, /* a socket's timeout is only as exact as the kernel's tick */
    WRITTEN_BYTES = 1 << 20
};

static const struct timespec timeout = {.tv_nsec = WAIT_MS * 1000000L};

static void in_read(void)
{
    CHECK(read(STDIN_FILENO, &(char){0}, 1) == 0);
}

static void in_write(void)
{
    static char zeros[WRITTEN_BYTES];
    CHECK(write(STDOUT_FILENO, zeros, sizeof zeros) == sizeof zeros);
}

static void in_endless_epoll_wait(void)
{
    int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &event) == 0);
    CHECK(epoll_wait(epoll, &event, 1, -1) == 1);
}

static void in_epoll_wait(void)
{
    int epoll = epoll_create1(0);
    CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, WAIT_MS) == 0);
    close(epoll);
}

static void in_nanosleep(void)
{
    CHECK(nanosleep(&timeout, NULL) == 0);
}

static void in_poll(void)
{
    CHECK(poll(NULL, 0, WAIT_MS) == 0);
}

static void in_sigtimedwait(void)
{
    sigset_t all;
    sigfillset(&all);
    CHECK(sigtimedwait(&all, NULL, &timeout) < 0 && errno == EAGAIN);
}

static void in_recv(void)
{
    int pair[2];
    const struct timeval limit = {.tv_usec = WAIT_MS * 1000L};
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    CHECK(setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0);
    CHECK(recv(pair[0], &(char){0}, 1, 0) < 0 && errno == EAGAIN);
    close(pair[0]);
    close(pair[1]);
}

static const struct call {
    const char *name;
    void (*make)(void);
    bool times_out;
} calls[] = {
    {"read", in_read, false},
    {"write", in_write, false},
    {"endless_epoll_wait", in_endless_epoll_wait, false},
    {"epoll_wait", in_epoll_wait, true},
    {"nanosleep", in_nanosleep, true},
    {"poll", in_poll, true},
    {"sigtimedwait", in_sigtimedwait, true},
    {"recv", in_recv, true},
};

static long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void *block(void *name)
{
    const struct call *call = calls;
    while (strcmp(call->name, name) != 0)
        CHECK(++call < calls + sizeof calls / sizeof *calls);
    do {
        long start = now_ms();
        call->make();
        CHECK(!call->times_out || now_ms() - start >= WAIT_MS - TICK_MS);
    } while (call->times_out && poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, 0) == 0);
    return NULL;
}

int main(int count, char **arguments)
{
    pthread_t threads[16];
    CHECK(count > 1 && count <= 16);
    for (int i = 2; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, block, arguments[i]) == 0);
    fputs("ready\n", stderr);
    block(arguments[1]);
    for (int i = 2; i < count; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    return 0;
}
