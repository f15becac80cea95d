#include "capture/waits/call_cause.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_POLLED_DESCRIBED = 4
};

/* Which of a call's arguments say more. */
enum object_source {
    FROM_NOTHING,
    FROM_DESCRIPTOR,  /* the first, whose type gives the kind too */
    FROM_LOCKED_FILE, /* the first */
    FROM_FIRST_TWO,   /* descriptors, and the wait is taken to be on the slower */
    FROM_FIRST_AND_THIRD,
    FROM_FIRST_PATH,
    FROM_SECOND_PATH,
    FROM_POLL_ARRAY,
    FROM_SELECT_SETS,
    FROM_FUTEX,
    FROM_FIRST_PID,
    FROM_WAITID,
};

struct blocking_call {
    long number;
    const char *name;
    enum wait_kind kind;
    enum object_source source;
};

#define CALL(call, its_kind, its_source) \
    { \
        .number = SYS_##call, .name = #call, .kind = WAIT_##its_kind, .source = FROM_##its_source \
    }

static const struct blocking_call blocking_calls[] = {
    CALL(futex, CONDITION, FUTEX),
    CALL(epoll_pwait, POLL, NOTHING),
    CALL(ppoll, POLL, POLL_ARRAY),
    CALL(pselect6, POLL, SELECT_SETS),
    CALL(io_uring_enter, POLL, NOTHING),
    CALL(read, OTHER, DESCRIPTOR),
    CALL(write, OTHER, DESCRIPTOR),
    CALL(readv, OTHER, DESCRIPTOR),
    CALL(writev, OTHER, DESCRIPTOR),
    CALL(pread64, DISK, DESCRIPTOR),
    CALL(pwrite64, DISK, DESCRIPTOR),
    CALL(preadv, DISK, DESCRIPTOR),
    CALL(pwritev, DISK, DESCRIPTOR),
    CALL(preadv2, DISK, DESCRIPTOR),
    CALL(pwritev2, DISK, DESCRIPTOR),
    CALL(ioctl, OTHER, DESCRIPTOR),
    CALL(recvfrom, NETWORK, DESCRIPTOR),
    CALL(recvmsg, NETWORK, DESCRIPTOR),
    CALL(recvmmsg, NETWORK, DESCRIPTOR),
    CALL(sendto, NETWORK, DESCRIPTOR),
    CALL(sendmsg, NETWORK, DESCRIPTOR),
    CALL(sendmmsg, NETWORK, DESCRIPTOR),
    CALL(connect, NETWORK, DESCRIPTOR),
    CALL(accept, NETWORK, DESCRIPTOR),
    CALL(accept4, NETWORK, DESCRIPTOR),
    CALL(sendfile, OTHER, FIRST_TWO),
    CALL(tee, PIPE, FIRST_TWO),
    CALL(splice, PIPE, FIRST_AND_THIRD),
    CALL(copy_file_range, DISK, FIRST_AND_THIRD),
    CALL(vmsplice, PIPE, DESCRIPTOR),
    CALL(fsync, DISK, DESCRIPTOR),
    CALL(fdatasync, DISK, DESCRIPTOR),
    CALL(sync_file_range, DISK, DESCRIPTOR),
    CALL(syncfs, DISK, DESCRIPTOR),
    CALL(fallocate, DISK, DESCRIPTOR),
    CALL(ftruncate, DISK, DESCRIPTOR),
    CALL(fadvise64, DISK, DESCRIPTOR),
    CALL(readahead, DISK, DESCRIPTOR),
    CALL(getdents64, DISK, DESCRIPTOR),
    CALL(sync, DISK, NOTHING),
    CALL(msync, DISK, NOTHING),
    CALL(io_submit, DISK, NOTHING),
    CALL(io_getevents, DISK, NOTHING),
    CALL(io_pgetevents, DISK, NOTHING),
    CALL(openat, DISK, SECOND_PATH),
    CALL(newfstatat, DISK, SECOND_PATH),
    CALL(statx, DISK, SECOND_PATH),
    CALL(faccessat, DISK, SECOND_PATH),
    CALL(mkdirat, DISK, SECOND_PATH),
    CALL(unlinkat, DISK, SECOND_PATH),
    CALL(renameat, DISK, SECOND_PATH),
    CALL(renameat2, DISK, SECOND_PATH),
    CALL(truncate, DISK, FIRST_PATH),
    CALL(execve, DISK, NOTHING),
    CALL(flock, LOCK, LOCKED_FILE),
    CALL(fcntl, LOCK, LOCKED_FILE),
    CALL(semop, LOCK, NOTHING),
    CALL(semtimedop, LOCK, NOTHING),
    CALL(msgrcv, CHANNEL, NOTHING),
    CALL(msgsnd, CHANNEL, NOTHING),
    CALL(mq_timedreceive, CHANNEL, NOTHING),
    CALL(mq_timedsend, CHANNEL, NOTHING),
    CALL(nanosleep, SLEEP, NOTHING),
    CALL(clock_nanosleep, SLEEP, NOTHING),
    CALL(wait4, CHILD, FIRST_PID),
    CALL(waitid, CHILD, WAITID),
    CALL(clone, CHILD, NOTHING), /* as vfork, until the child execs */
    CALL(clone3, CHILD, NOTHING),
    CALL(rt_sigsuspend, OTHER, NOTHING),
    CALL(rt_sigtimedwait, OTHER, NOTHING),
    CALL(close, OTHER, NOTHING),
    CALL(mmap, OTHER, NOTHING),
    CALL(munmap, OTHER, NOTHING),
    CALL(mprotect, OTHER, NOTHING),
    CALL(madvise, OTHER, NOTHING),
    CALL(getrandom, OTHER, NOTHING),
#ifdef SYS_epoll_pwait2
    CALL(epoll_pwait2, POLL, NOTHING),
#endif
#ifdef SYS_futex_waitv
    CALL(futex_waitv, CONDITION, NOTHING),
#endif
#ifdef SYS_poll /* newer processors have none of these */
    CALL(epoll_wait, POLL, NOTHING),
    CALL(poll, POLL, POLL_ARRAY),
    CALL(select, POLL, SELECT_SETS),
    CALL(open, DISK, FIRST_PATH),
    CALL(creat, DISK, FIRST_PATH),
    CALL(stat, DISK, FIRST_PATH),
    CALL(lstat, DISK, FIRST_PATH),
    CALL(access, DISK, FIRST_PATH),
    CALL(mkdir, DISK, FIRST_PATH),
    CALL(rmdir, DISK, FIRST_PATH),
    CALL(unlink, DISK, FIRST_PATH),
    CALL(rename, DISK, FIRST_PATH),
    CALL(vfork, CHILD, NOTHING),
    CALL(pause, OTHER, NOTHING),
#endif
};

static const struct blocking_call *find_call(long number)
{
    for (size_t i = 0; i < COUNT_OF(blocking_calls); i++)
        if (blocking_calls[i].number == number)
            return &blocking_calls[i];
    return NULL;
}

/* After a stop, some calls go on under another number, with their arguments still in place. */
static long call_behind_restart(const struct thread_probe *probe)
{
    return thread_probe_sleeps_in(probe, "nanosleep") ? SYS_clock_nanosleep
           : thread_probe_sleeps_in(probe, "futex")   ? SYS_futex
           : thread_probe_sleeps_in(probe, "poll")    ? SYS_ppoll
                                                      : SYS_restart_syscall;
}

static enum wait_kind kind_of_file(const char *link, const char *target)
{
    if (starts_with(target, "pipe:"))
        return WAIT_PIPE;
    if (target[0] != '/')
        return strstr(target, "eventfd")   ? WAIT_CONDITION
               : strstr(target, "timerfd") ? WAIT_SLEEP
               : strstr(target, "pidfd")   ? WAIT_CHILD
                                           : WAIT_OTHER;
    /* The thread may be waiting for a file server, and dwell must not ask that too. */
    struct statx status;
    if (statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, STATX_TYPE, &status) != 0)
        return WAIT_OTHER;
    return S_ISFIFO(status.stx_mode)  ? WAIT_PIPE
           : S_ISCHR(status.stx_mode) ? WAIT_OTHER
                                      : WAIT_DISK;
}

void call_describe_descriptor(pid_t tid, int descriptor, struct wait_cause *cause)
{
    char link[64], target[PATH_MAX];
    snprintf(link, sizeof link, "/proc/%d/fd/%d", tid, descriptor);
    ssize_t length = readlink(link, target, sizeof target - 1);
    if (length <= 0)
        return;
    target[length] = '\0';
    if (starts_with(target, "socket:[")) {
        cause->kind = WAIT_NETWORK;
        cause->socket = strtoull(target + strlen("socket:["), NULL, 10);
        cause->descriptor = descriptor;
        return;
    }
    cause->kind = kind_of_file(link, target);
    cause->object = copy_string(target);
}

/* Only a disk makes a thread sleep uninterruptibly. Of two files, the one written is slower. */
static void describe_transfer(const struct thread_probe *probe, int to, int from,
                              struct wait_cause *cause)
{
    call_describe_descriptor(probe->tid, to, cause);
    if ((cause->kind == WAIT_DISK) == (thread_probe_state(probe) == 'D'))
        return;
    free(TAKE(cause->object));
    cause->socket = 0;
    call_describe_descriptor(probe->tid, from, cause);
}

static void describe_path(const struct thread_probe *probe, uint64_t address,
                          struct wait_cause *cause)
{
    char path[PATH_MAX];
    struct iovec to = {.iov_base = path, .iov_len = sizeof path};
    struct iovec from = {.iov_base = (void *)address, .iov_len = sizeof path};
    ssize_t length = process_vm_readv(probe->tid, &to, 1, &from, 1, 0);
    if (length > 0 && *path)
        cause->object = copy_prefix(path, strnlen(path, (size_t)length));
    if (thread_probe_sleeps_in(probe, "wait_for_partner"))
        cause->kind = WAIT_PIPE; /* it opens a FIFO */
}

/* Libraries poll a connection together with a pipe or an eventfd by which they can be woken. */
static void describe_polled(const struct thread_probe *probe, const int *descriptors, size_t count,
                            struct wait_cause *cause)
{
    size_t sockets = 0;
    for (size_t i = 0; count <= MAX_POLLED_DESCRIBED && i < count; i++) {
        struct wait_cause polled = {0};
        call_describe_descriptor(probe->tid, descriptors[i], &polled);
        if (polled.socket && polled.socket != cause->socket && !sockets++) {
            cause->socket = polled.socket;
            cause->descriptor = polled.descriptor;
        }
        if (count == 1)
            cause->object = TAKE(polled.object);
        free(polled.object);
    }
    if (!count)
        cause->kind = WAIT_SLEEP;
    if (count > 1 && sockets != 1) {
        cause->socket = 0;
        cause->object = format_string("%zu" ON_SEVERAL, count);
    }
}

static void describe_poll(const struct thread_probe *probe, const uint64_t *arguments,
                          struct wait_cause *cause)
{
    struct pollfd entries[MAX_POLLED_DESCRIBED];
    int descriptors[MAX_POLLED_DESCRIBED] = {0};
    size_t count = (uint32_t)arguments[1];
    size_t read = count <= MAX_POLLED_DESCRIBED ? count : 0;
    if (read && !thread_probe_memory(probe, arguments[0], entries, read * sizeof *entries))
        return;
    for (size_t i = 0; i < read; i++)
        descriptors[i] = entries[i].fd;
    describe_polled(probe, descriptors, count, cause);
}

static void describe_select(const struct thread_probe *probe, const uint64_t *arguments,
                            struct wait_cause *cause)
{
    size_t limit = LESSER((uint32_t)arguments[0], FD_SETSIZE);
    uint8_t sets[2][FD_SETSIZE / CHAR_BIT] = {0}; /* to read, and to write */
    for (size_t i = 0; i < COUNT_OF(sets) && limit; i++)
        if (arguments[i + 1])
            thread_probe_memory(probe, arguments[i + 1], sets[i], (limit - 1) / CHAR_BIT + 1);
    int descriptors[MAX_POLLED_DESCRIBED] = {0};
    size_t count = 0;
    for (size_t i = 0; i < limit; i++)
        if ((sets[0][i / CHAR_BIT] | sets[1][i / CHAR_BIT]) >> i % CHAR_BIT & 1)
            descriptors[count++ % MAX_POLLED_DESCRIBED] = (int)i;
    describe_polled(probe, descriptors, count, cause);
}

static void describe_child(int pid, struct wait_cause *cause)
{
    if (pid > 0)
        cause->object = format_string("process %d", pid);
}

static void describe_object(struct futex_waiter waiter, const struct blocking_call *call,
                            const uint64_t *arguments, struct wait_cause *cause)
{
    const struct thread_probe *probe = waiter.probe;
    switch (call->source) {
    case FROM_NOTHING:
        break;
    case FROM_DESCRIPTOR:
    case FROM_LOCKED_FILE:
        call_describe_descriptor(probe->tid, (int)arguments[0], cause);
        cause->kind = call->source == FROM_LOCKED_FILE ? call->kind : cause->kind;
        break;
    case FROM_FIRST_TWO:
        describe_transfer(probe, (int)arguments[0], (int)arguments[1], cause);
        break;
    case FROM_FIRST_AND_THIRD:
        describe_transfer(probe, (int)arguments[2], (int)arguments[0], cause);
        break;
    case FROM_FIRST_PATH:
    case FROM_SECOND_PATH:
        describe_path(probe, arguments[call->source == FROM_SECOND_PATH], cause);
        break;
    case FROM_POLL_ARRAY:
        describe_poll(probe, arguments, cause);
        break;
    case FROM_SELECT_SETS:
        describe_select(probe, arguments, cause);
        break;
    case FROM_FUTEX:
        cause->futex = (struct futex_wait){.address = arguments[0],
                                           .operation = (uint32_t)arguments[1],
                                           .expected = (uint32_t)arguments[2],
                                           .has_timeout = arguments[3]};
        futex_describe(waiter, cause);
        break;
    case FROM_FIRST_PID:
        describe_child((int)arguments[0], cause);
        break;
    case FROM_WAITID:
        describe_child((idtype_t)arguments[0] == P_PID ? (int)arguments[1] : 0, cause);
        break;
    }
}

void call_describe(struct futex_waiter waiter, const struct blocked_place *place,
                   struct wait_cause *cause)
{
    const struct blocking_call *call = find_call(
        place->call == SYS_restart_syscall ? call_behind_restart(waiter.probe) : place->call);
    if (!call)
        return;
    cause->kind = call->kind;
    cause->call = call->name;
    describe_object(waiter, call, place->arguments, cause);
}

void call_describe_state(const struct thread_probe *probe, const struct blocked_place *place,
                         struct wait_cause *cause)
{
    char state = thread_probe_state(probe);
    if (state == 'T' || state == 't') {
        cause->object = copy_string("stopped");
    } else if (place->call == NO_SYSTEM_CALL) {
        cause->kind = WAIT_DISK;
        cause->object = copy_string("page fault");
    }
}
