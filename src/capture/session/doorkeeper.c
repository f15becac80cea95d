#include "capture/session/doorkeeper.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sodium.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/scheduling.h"
#include "wire/doorway.h"

enum {
    /* Connections whose request is still to come. The oldest makes way for another. */
    MAX_WAITING = 64,
    STACK_SIZE = 256 << 10,
    RETRY_US = 1000,
};

struct doorkeeper {
    char session[LONGEST_SESSION_VALUE]; /* padded with zeroes */
    int descriptor;
    int listener;
    pthread_t thread;
};

static struct ucred peer_of(int connection)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

static void answer(const struct doorkeeper *keeper, int connection)
{
    char request[sizeof keeper->session] = "";
    uint32_t pid = (uint32_t)peer_of(connection).pid;
    if (recv(connection, request, sizeof request, MSG_DONTWAIT) <= 0 || !pid ||
        sodium_memcmp(request, keeper->session, sizeof request) != 0)
        return;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&pid, sizeof pid},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = (struct cmsghdr *)control;
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &keeper->descriptor, sizeof(int));
    sendmsg(connection, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* -1 if there is none from our own user. */
static int accept_own_user(int listener)
{
    int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (connection < 0)
        usleep(RETRY_US); /* out of descriptors, the listener stays readable */
    else if (peer_of(connection).uid == geteuid())
        return connection;
    else
        close(connection);
    return -1;
}

/* It never allocates, as a thread's first malloc reserves 64 MiB of address space. */
static void *serve(void *context)
{
    const struct doorkeeper *keeper = context;
    struct pollfd watched[1 + MAX_WAITING] = {{.fd = keeper->listener, .events = POLLIN}};
    size_t count = 1;
    while (!(watched[0].revents & POLLHUP)) {
        if (poll(watched, count, -1) < 0)
            usleep(RETRY_US);
        size_t kept = 1;
        for (size_t i = 1; i < count; i++) {
            if (watched[i].revents)
                answer(keeper, watched[i].fd);
            if (watched[i].revents || (i == 1 && count == COUNT_OF(watched)))
                close(watched[i].fd);
            else
                watched[kept++] = watched[i];
        }
        count = kept;
        int connection = watched[0].revents == POLLIN ? accept_own_user(keeper->listener) : -1;
        if (connection >= 0)
            watched[count++] = (struct pollfd){.fd = connection, .events = POLLIN};
    }
    while (--count)
        close(watched[count].fd);
    return NULL;
}

static bool start_thread(struct doorkeeper *keeper)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int failure = start_thread_without_signals(&keeper->thread, &attributes, serve, keeper);
    pthread_attr_destroy(&attributes);
    return !failure;
}

struct doorkeeper *doorkeeper_start(const char *session, int descriptor)
{
    AUTO_FREE struct doorkeeper *keeper = must_calloc(1, sizeof *keeper);
    snprintf(keeper->session, sizeof keeper->session, "%s", session);
    keeper->descriptor = descriptor;
    keeper->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct refusal_address address = doorway_address_of(session);
    if (keeper->listener >= 0 && bind(keeper->listener, (void *)&address, sizeof address) == 0 &&
        listen(keeper->listener, SOMAXCONN) == 0 && start_thread(keeper))
        return TAKE(keeper);
    close_pointee(&keeper->listener);
    return NULL;
}

void doorkeeper_stop(struct doorkeeper *keeper)
{
    if (!keeper)
        return;
    shutdown(keeper->listener, SHUT_RDWR);
    pthread_join(keeper->thread, NULL);
    close(keeper->listener);
    free(keeper);
}
