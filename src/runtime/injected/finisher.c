/*
 * The finisher: does the rest of a system call that a pause has cut short, on the thread that made
 * it. See capture/inject/transfers.c.
 *
 * A call that has made progress returns that progress when a signal handler runs, when its timeout
 * expires or when the connection fails, and leaves the error for the next call. A fresh call would
 * instead be restarted under SA_RESTART, or use the error up. So each part of a remainder first
 * waits in ppoll, which does neither, and is only made once it is sure to make progress itself.
 *
 * This code may be copied out of the library, so it uses no data and no function outside its
 * section. It may run on a goroutine's stack, so it keeps its frames small.
 */
#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <errno.h>
#include <linux/aio_abi.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "wire/processors.h"
#include "wire/system_call.h"

enum {
    TERMINAL_CHUNK = 64, /* the kernel reads a terminal in these, and waits only for the first */
    DECISECOND_NS = 100000000,
};

/*
 * Each has the entry point, `plain_call`, and `blocking_call`, for one that another pause may
 * interrupt. The recorder recognises that by the marker after it.
 */
#include PROCESSOR_FILE(finisher, h)

INLINE long lesser(long left, long right)
{
    return left < right ? left : right;
}

INLINE long plain_call(long number, long a, long b, long c, long d, long e)
{
    return machine_enter_kernel(number, a, b, c, d, e, 0);
}

FINISHER int socket_option(const struct cut_call *call, int name)
{
    int value = -1;
    socklen_t size = sizeof value;
    plain_call(SYS_getsockopt, call->descriptor, SOL_SOCKET, name, (long)&value, (long)&size);
    return value;
}

FINISHER int queued_bytes(int descriptor)
{
    int count = 0;
    plain_call(SYS_ioctl, descriptor, FIONREAD, (long)&count, 0, 0);
    return count;
}

/* VMIN or VTIME; -1 if it is no terminal, and 0 if it is read by lines. */
FINISHER int terminal_setting(const struct cut_call *call, int which)
{
    struct termios settings = {.c_lflag = ICANON};
    if (plain_call(SYS_ioctl, call->descriptor, TCGETS, (long)&settings, 0, 0) != 0)
        return -1;
    return settings.c_lflag & ICANON ? 0 : settings.c_cc[which];
}

/* False if the call would have returned instead: for a handler, its timeout or a failure. */
FINISHER bool await_progress(const struct cut_call *call)
{
    if (call->channel == CHANNEL_NONE || (call->is_input && queued_bytes(call->descriptor)))
        return true;
    struct timespec timeout = {0};
    if (call->channel == CHANNEL_SOCKET) {
        socklen_t size = sizeof timeout; /* a timeval, which differs only in its unit */
        plain_call(SYS_getsockopt, call->descriptor, SOL_SOCKET,
                   call->is_input ? SO_RCVTIMEO : SO_SNDTIMEO, (long)&timeout, (long)&size);
        timeout.tv_nsec *= 1000;
    } else if (call->channel == CHANNEL_TERMINAL && call->is_input) {
        int deciseconds = terminal_setting(call, VTIME);
        if (deciseconds <= 0)
            return true; /* poll would wait for VMIN more bytes */
        timeout.tv_sec = deciseconds / 10;
        timeout.tv_nsec = (long)(deciseconds % 10) * DECISECOND_NS;
    }
    struct pollfd awaited = {.fd = call->descriptor, .events = call->is_input ? POLLIN : POLLOUT};
    if (plain_call(SYS_ppoll, (long)&awaited, 1,
                   timeout.tv_sec || timeout.tv_nsec ? (long)&timeout : 0, 0, 0) <= 0)
        return false;
    return !(awaited.revents & POLLHUP) || (call->is_input && queued_bytes(call->descriptor));
}

/* How many of `size` bytes the call waits for. */
FINISHER long awaited_size(const struct cut_call *call, long size)
{
    if (call->channel == CHANNEL_TERMINAL) {
        int least = terminal_setting(call, VMIN);
        return least < 0 ? 0 : call->is_input ? lesser(lesser(least, TERMINAL_CHUNK), size) : size;
    }
    if (call->channel != CHANNEL_SOCKET)
        return size;
    if (socket_option(call, SO_TYPE) != SOCK_STREAM)
        return 0;
    return !call->is_input || call->flags & MSG_WAITALL
               ? size
               : lesser(socket_option(call, SO_RCVLOWAT), size);
}

/* Where the message's descriptors begin among its ancillary data, or -1 if it passes none. */
FINISHER long find_rights(const struct msghdr *message)
{
    for (size_t at = 0; at + sizeof(struct cmsghdr) <= message->msg_controllen;) {
        const struct cmsghdr *item = (const void *)((const char *)message->msg_control + at);
        if (item->cmsg_level == SOL_SOCKET && item->cmsg_type == SCM_RIGHTS)
            return (long)at;
        if (item->cmsg_len < sizeof *item)
            break;
        at += CMSG_ALIGN(item->cmsg_len);
    }
    return -1;
}

/* A receive ends at the bytes that came with descriptors. */
INLINE bool has_received_rights(const struct cut_call *call, const struct msghdr *message)
{
    return message && call->is_input && find_rights(message) >= 0;
}

/*
 * One part of a remainder. Descriptors went with the first byte, and are not sent again; the
 * program counts the notices of MSG_ZEROCOPY by its own calls.
 */
INLINE struct outcome move_part(const struct cut_call *call, struct iovec part,
                                struct msghdr *message)
{
    int flags =
        call->is_input ? call->flags | MSG_WAITALL : (call->flags | MSG_NOSIGNAL) & ~MSG_ZEROCOPY;
    flags &= ~MSG_FASTOPEN;
    uint64_t arguments[6] = {(uint64_t)call->descriptor, (uintptr_t)part.iov_base, part.iov_len,
                             (uint64_t)flags};
    long number = call->channel == CHANNEL_SOCKET ? (call->is_input ? SYS_recvfrom : SYS_sendto)
                                                  : (call->is_input ? SYS_read : SYS_write);
    if (!message || !message->msg_control)
        return blocking_call(number, arguments);
    struct msghdr rest = {.msg_iov = &part,
                          .msg_iovlen = 1,
                          .msg_control = message->msg_control,
                          .msg_controllen = message->msg_controllen};
    long rights = find_rights(message);
    if (rights >= 0)
        rest.msg_controllen = (size_t)rights;
    if (call->is_input && call->control_size > rest.msg_controllen)
        rest.msg_controllen = call->control_size;
    arguments[1] = (uintptr_t)&rest;
    arguments[2] = (uint64_t)flags;
    struct outcome outcome = blocking_call(call->is_input ? SYS_recvmsg : SYS_sendmsg, arguments);
    if (call->is_input && outcome.result > 0) {
        message->msg_controllen = rest.msg_controllen;
        message->msg_flags |= rest.msg_flags;
    }
    return outcome;
}

/*
 * Moves the bytes of `parts` that follow the first `*done`. False if it had to stop short.
 * `message` is NULL for a call that has none.
 */
FINISHER bool finish_bytes(const struct cut_call *call, const struct iovec *parts, size_t count,
                           struct msghdr *message, int64_t *done)
{
    long size = 0;
    for (size_t i = 0; i < count; i++)
        size = lesser(size + lesser((long)parts[i].iov_len, MAX_TRANSFER_SIZE), MAX_TRANSFER_SIZE);
    long end = awaited_size(call, size);
    if (*done >= end || has_received_rights(call, message))
        return true;
    /* With a buffer of unknown size, descriptors that came with the rest would be lost. */
    if (message && message->msg_control && call->is_input && !call->control_size &&
        socket_option(call, SO_DOMAIN) == AF_UNIX)
        return false;
    if (call->flags & MSG_PEEK && socket_option(call, SO_PEEK_OFF) < 0) {
        /* A peek consumes nothing, so the whole call is simply repeated. */
        for (struct outcome outcome = {.was_paused = true};
             *done < end && outcome.was_paused && !outcome.was_handled;) {
            outcome = blocking_call(call->number, call->arguments);
            *done = outcome.result > 0 ? outcome.result : *done;
        }
        return false;
    }
    for (long start = 0; count && *done < end;) {
        if (*done - start >= (long)parts->iov_len) {
            start += (long)parts++->iov_len;
            count--;
            continue;
        }
        long length = lesser(start + (long)parts->iov_len, end) - *done;
        if (!await_progress(call))
            return false;
        struct outcome outcome =
            move_part(call,
                      (struct iovec){.iov_base = (char *)parts->iov_base + (*done - start),
                                     .iov_len = (size_t)length},
                      message);
        if (outcome.result <= 0)
            return false;
        *done += outcome.result;
        if (outcome.was_handled || (outcome.result < length && !outcome.was_paused) ||
            has_received_rights(call, message))
            return false;
        /* A read that has what it waited for also takes what else has arrived. */
        if (*done == end && end < size)
            size = end = lesser(end + queued_bytes(call->descriptor), size);
    }
    return true;
}

/* The arguments for what is left after `done`. False if nothing is. */
INLINE bool skip_done(const struct cut_call *call, uint64_t arguments[6])
{
    uint64_t done = (uint64_t)call->done;
    for (int i = 0; i < 6; i++)
        arguments[i] = ((const volatile uint64_t *)call->arguments)[i];
    /* Not a switch, whose table would lie outside the section. */
    const volatile uint16_t *number = &call->number;
    if (*number == SYS_io_uring_enter) {
        arguments[1] = 0; /* all is submitted, and only the wait is left */
        return true;
    }
    int size = 2;
    if (*number == SYS_sendfile) {
        size = 3;
    } else if (*number == SYS_splice || *number == SYS_copy_file_range) {
        size = 4;
        if (*number == SYS_splice && !queued_bytes((int)arguments[0]))
            return false; /* it moves only what the pipe holds */
    } else if (*number == SYS_getrandom) {
        size = 1;
        arguments[0] += done;
    } else if (*number == SYS_io_getevents || *number == SYS_io_pgetevents) {
        if (arguments[1] <= done)
            return false;
        arguments[1] -= done;
        arguments[3] += done * sizeof(struct io_event);
    } else {
        arguments[1] += done * (call->remainder == REMAINDER_MESSAGES ? sizeof(struct mmsghdr) : 1);
    }
    if (arguments[size] > MAX_TRANSFER_SIZE)
        arguments[size] = MAX_TRANSFER_SIZE;
    arguments[size] -= done;
    return (int64_t)arguments[size] > 0;
}

/* Makes the call again for what is left. True if that was cut short too. */
FINISHER bool repeat(struct cut_call *call)
{
    uint64_t arguments[6];
    if (!skip_done(call, arguments) || !await_progress(call))
        return false;
    struct outcome outcome = blocking_call(call->number, arguments);
    bool only_waits = call->number == SYS_io_uring_enter;
    if (outcome.result > 0 && !only_waits)
        call->done += outcome.result;
    return (outcome.result > 0 || only_waits) && outcome.was_paused && !outcome.was_handled;
}

/* On a stream, the last message that was counted may itself be short. */
INLINE bool finish_last_message(const struct cut_call *call)
{
    struct mmsghdr *last = (struct mmsghdr *)call->arguments[1] + call->done - 1;
    int64_t done = last->msg_len;
    bool is_whole =
        call->flags & MSG_PEEK ||
        finish_bytes(call, last->msg_hdr.msg_iov, last->msg_hdr.msg_iovlen, &last->msg_hdr, &done);
    last->msg_len = (unsigned)done;
    return is_whole;
}

/* Returns the result of the whole call. */
__attribute__((used)) FINISHER long finish(struct cut_call *call, long entry_result)
{
    const volatile uint8_t *remainder = &call->remainder;
    if (entry_result < 0)
        return call->done; /* a signal handler has run */
    if (*remainder == REMAINDER_CONNECT) {
        /* At its timeout, a connect that was begun earlier fails with another number. */
        long result = blocking_call(SYS_connect, call->arguments).result;
        return result == -EALREADY ? -EINPROGRESS : result;
    }
    if (*remainder == REMAINDER_REPEAT || *remainder == REMAINDER_MESSAGES) {
        while ((*remainder == REMAINDER_REPEAT || finish_last_message(call)) && repeat(call))
            continue;
        return call->done;
    }
    struct iovec buffer = {.iov_base = (void *)call->arguments[1], .iov_len = call->arguments[2]};
    struct msghdr *message = *remainder == REMAINDER_MESSAGE ? buffer.iov_base : NULL;
    if (message)
        finish_bytes(call, message->msg_iov, message->msg_iovlen, message, &call->done);
    else if (*remainder == REMAINDER_VECTOR)
        finish_bytes(call, buffer.iov_base, buffer.iov_len, NULL, &call->done);
    else
        finish_bytes(call, &buffer, 1, NULL, &call->done);
    return call->done;
}
