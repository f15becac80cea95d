#include "runtime/core/doorway.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "wire/doorway.h"

enum {
    PATIENCE_MS = 250,
    /* What the kernel gives for any user that has no id in this namespace. */
    OVERFLOW_UID = 65534,
};

static uint32_t number_at(const char *text)
{
    uint32_t number = 0;
    for (; *text >= '0' && *text <= '9'; text++)
        number = number * 10 + (uint32_t)(*text - '0');
    return number;
}

/*
 * Reads /proc and does not call prctl: a filter may forbid that, but it let the loader read files.
 */
bool doorway_is_safe(const char *session)
{
    char status[4096] = "";
    machine_read_file("/proc/self/status", status, sizeof status - 1);
    static const char count_key[] = "\nSeccomp_filters:\t";
    const char *ours = strstr(status, count_key);
    const char *recorders = strstr(session, FILTER_COUNT_MARK);
    return strstr(status, "\nSeccomp:\t0") ||
           (ours && recorders &&
            number_at(ours + strlen(count_key)) ==
                number_at(recorders + strlen(FILTER_COUNT_MARK)));
}

static bool peer_is_our_user(long connection)
{
    struct ucred peer = {.uid = OVERFLOW_UID};
    SYSTEM_CALL(getsockopt, connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer.uid != OVERFLOW_UID && peer.uid == SYSTEM_CALL(geteuid);
}

static bool await_answer(long connection)
{
    struct pollfd watched = {.fd = (int)connection, .events = POLLIN};
    struct timespec left = {.tv_nsec = PATIENCE_MS * 1000000L}; /* the kernel counts it down */
    long ready;
    while ((ready = SYSTEM_CALL(ppoll, &watched, 1, &left)) == -EINTR) {
    }
    return ready > 0;
}

/*
 * If `descriptor` is NULL there is no control buffer, and the kernel closes the one that was sent.
 */
static uint32_t receive_answer(long connection, long *descriptor)
{
    uint32_t pid = 0;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){.iov_base = &pid, .iov_len = sizeof pid},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = descriptor ? sizeof control : 0};
    if (SYSTEM_CALL(recvmsg, connection, &message, MSG_CMSG_CLOEXEC) != sizeof pid)
        return 0;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (descriptor && header && header->cmsg_type == SCM_RIGHTS) {
        int received = -1;
        machine_copy(&received, CMSG_DATA(header), sizeof received);
        *descriptor = received;
    }
    return pid;
}

uint32_t doorway_ask(const char *session, long *descriptor)
{
    struct refusal_address address = doorway_address_of(session);
    long connection = SYSTEM_CALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection < 0)
        return 0;
    /* With the session mapped, has_doorway has already shown that the peer is the recorder. */
    bool is_answered =
        SYSTEM_CALL(connect, connection, &address, sizeof address) == 0 &&
        (!descriptor || peer_is_our_user(connection)) &&
        SYSTEM_CALL(sendto, connection, session, strlen(session), MSG_NOSIGNAL) > 0 &&
        await_answer(connection);
    uint32_t pid = is_answered ? receive_answer(connection, descriptor) : 0;
    SYSTEM_CALL(close, connection);
    return pid;
}

uint32_t doorway_pid_from_proc(uint64_t device)
{
    struct stat status = {0};
    char link[16] = "";
    if (SYSTEM_CALL(newfstatat, AT_FDCWD, "/proc/self", &status) == 0 && status.st_dev == device)
        SYSTEM_CALL(readlinkat, AT_FDCWD, "/proc/self", link, sizeof link - 1);
    return number_at(link);
}
