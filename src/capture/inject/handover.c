#include "capture/inject/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"
#include "base/files_read.h"
#include "capture/inject/remote_call.h"
#include "capture/processes/proc_files.h"

/* What the system calls in the process point at. It lies in a page that is mapped for it. */
struct arguments {
    char path[64];
    struct sockaddr_un address;
    struct msghdr message;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

#define AT(page, field) ((page) + offsetof(struct arguments, field))

/* Closes it unless it is: another /proc, or another sender, may have given some other file. */
static int64_t keep_if_ours(struct tracee *tracee, int ours, int64_t theirs)
{
    AUTO_FREE char *path = format_string("/proc/%d/fd/%" PRId64, tracee->pid, theirs);
    struct stat wanted, given;
    if (theirs < 0 ||
        (fstat(ours, &wanted) == 0 && stat(path, &given) == 0 && is_same_file(&wanted, &given)))
        return theirs;
    REMOTE_SYSTEM_CALL(tracee, close, (uint64_t)theirs);
    return -EBADF;
}

/*
 * An abstract name is known only in its own network namespace. So we send from a copy of the very
 * socket that is to receive. Before Linux 5.6 there is no way to get one, and ours has to do.
 */
static int open_sender(pid_t pid, int64_t receiver)
{
    AUTO_CLOSE int process =
        proc_is_in_other_namespace(pid, "net") ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    return process < 0 ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)
                       : (int)syscall(SYS_pidfd_getfd, process, receiver, 0);
}

static bool send_descriptor(int sender, struct sockaddr_un address, int descriptor)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = {0};
    struct msghdr message = {.msg_name = &address,
                             .msg_namelen = sizeof address,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    return sendmsg(sender, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == 0;
}

static int64_t receive(struct tracee *tracee, uint64_t page, int64_t receiver)
{
    struct arguments after;
    int64_t result = REMOTE_SYSTEM_CALL(tracee, recvmsg, (uint64_t)receiver, AT(page, message),
                                        MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (result < 0 || !tracee_read(tracee, page, &after, sizeof after))
        return result < 0 ? result : -EFAULT;
    const struct cmsghdr *header = (const void *)after.control;
    if (after.message.msg_controllen < CMSG_LEN(sizeof(int)) || header->cmsg_type != SCM_RIGHTS)
        return -EMFILE;
    int descriptor;
    memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
    return descriptor;
}

static int64_t pass_by_socket(struct tracee *tracee, uint64_t page, struct sockaddr_un address,
                              int ours)
{
    int64_t receiver = REMOTE_SYSTEM_CALL(tracee, socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (receiver < 0)
        return receiver;
    int64_t result =
        REMOTE_SYSTEM_CALL(tracee, bind, (uint64_t)receiver, AT(page, address), sizeof address);
    if (result == 0) {
        AUTO_CLOSE int sender = open_sender(tracee->pid, receiver);
        result = sender >= 0 && send_descriptor(sender, address, ours)
                     ? receive(tracee, page, receiver)
                     : -errno;
    }
    REMOTE_SYSTEM_CALL(tracee, close, (uint64_t)receiver);
    return result;
}

/* In another's /proc, our path may lead to a device or a pipe, which to open is not harmless. */
static bool sees_our_proc(pid_t pid)
{
    AUTO_FREE char *path = format_string("/proc/%d/root/proc/1", pid);
    struct stat ours, its;
    return stat("/proc/1", &ours) == 0 && stat(path, &its) == 0 && ours.st_dev == its.st_dev;
}

static int64_t hand_over(struct tracee *tracee, uint64_t page, int ours)
{
    struct arguments arguments = {.address.sun_family = AF_UNIX,
                                  .message = {.msg_control = (void *)AT(page, control),
                                              .msg_controllen = sizeof arguments.control}};
    snprintf(arguments.path, sizeof arguments.path, "/proc/%d/fd/%d", getpid(), ours);
    char *name = stpcpy(arguments.address.sun_path + 1, "dwell-");
    if (getrandom(name, sizeof(uint64_t), 0) < 0 ||
        !tracee_write(tracee, page, &arguments, sizeof arguments))
        return -errno;
    int64_t theirs = sees_our_proc(tracee->pid)
                         ? REMOTE_SYSTEM_CALL(tracee, openat, (uint64_t)AT_FDCWD, AT(page, path),
                                              O_RDWR | O_CLOEXEC)
                         : -ENOENT;
    return keep_if_ours(
        tracee, ours, theirs >= 0 ? theirs : pass_by_socket(tracee, page, arguments.address, ours));
}

struct error *handover_descriptor(struct tracee *tracee, int ours, int64_t *theirs)
{
    int64_t page = REMOTE_SYSTEM_CALL(tracee, mmap, 0, SESSION_PAGE, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX);
    *theirs = page < 0 ? page : hand_over(tracee, (uint64_t)page, ours);
    if (page >= 0)
        REMOTE_SYSTEM_CALL(tracee, munmap, (uint64_t)page, SESSION_PAGE);
    errno = (int)-*theirs;
    return *theirs < 0 ? error_from_errno("it cannot share memory with dwell") : NULL;
}

struct attachment attachment_of(pid_t pid)
{
    return (struct attachment){
        .pid = (uint32_t)pid,
        .pid_namespace =
            proc_is_in_other_namespace(pid, "pid") ? (uint32_t)proc_namespace(pid, "pid") : 0,
        .clock_offset_ns = proc_clock_offset_ns(pid) - proc_clock_offset_ns(getpid())};
}
