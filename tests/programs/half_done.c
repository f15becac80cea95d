/*
 * Blocks in system calls that have done part of their work, a thread for each. When its input ends
 * it lets them all finish, and fails unless each gives the result that its manual page promises.
 *
 * The first line of input starts the calls: "fork" in a child, and anything else in the process
 * itself. After "confine" it only waits, under a seccomp filter.
 * Arguments name the calls; without any it makes all but the last few, which are special.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

enum {
    SIZE = 1 << 20,
    PART = 20,
    WHOLE = 2 * PART,
    SURPLUS = 7,
    SMALL_BUFFER = 16 << 10,
    LONG_SECONDS = 600,
    STACK_SIZE = 256 << 10,
};

/* The call is made on `near`, and `far` is the other end. */
struct trial {
    const char *name;
    void (*open)(struct trial *);
    void (*call)(struct trial *);
    void (*release)(struct trial *);
    int near, far;
    pthread_t thread;
    bool is_chosen, was_cleaned_up;
};

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(4 * sizeof(int))];
};

static char pattern[SIZE];
static struct iovec pieces[] = {{pattern, 1000},
                                {pattern, 0},
                                {pattern + 1000, SIZE / 2 - 1000},
                                {pattern + SIZE / 2, SIZE / 2}};
static atomic_bool is_ending;

static void set_option(int socket, int name, int value)
{
    CHECK(setsockopt(socket, SOL_SOCKET, name, &value, sizeof value) == 0);
}

static void set_timeout(int socket, int name, long seconds)
{
    const struct timeval limit = {.tv_sec = seconds};
    CHECK(setsockopt(socket, SOL_SOCKET, name, &limit, sizeof limit) == 0);
}

/* Channels. */

static void nothing(struct trial *trial)
{
    (void)trial;
}

static void a_pipe(struct trial *trial)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    trial->far = ends[0], trial->near = ends[1];
}

static void open_pair(struct trial *trial, int type)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, type, 0, ends) == 0);
    trial->far = ends[0], trial->near = ends[1];
    set_option(trial->near, SO_SNDBUF, SMALL_BUFFER);
}

static void a_stream(struct trial *trial)
{
    open_pair(trial, SOCK_STREAM);
}

static void datagrams(struct trial *trial)
{
    open_pair(trial, SOCK_DGRAM);
}

static int connect_to_listener(int socket, int listener)
{
    struct sockaddr_in address;
    CHECK(getsockname(listener, (void *)&address, &(socklen_t){sizeof address}) == 0);
    return connect(socket, (void *)&address, sizeof address);
}

/* `far` listens, and has no room for a second connection. */
static void a_listener(struct trial *trial)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    trial->far = socket(AF_INET, SOCK_STREAM, 0);
    trial->near = socket(AF_INET, SOCK_STREAM, 0);
    set_option(trial->far, SO_RCVBUF, SMALL_BUFFER);
    set_option(trial->near, SO_SNDBUF, SMALL_BUFFER);
    CHECK(bind(trial->far, (void *)&address, sizeof address) == 0 && listen(trial->far, 0) == 0);
    CHECK(connect_to_listener(trial->near, trial->far) == 0);
}

static void tcp(struct trial *trial)
{
    a_listener(trial);
    trial->far = accept(trial->far, NULL, NULL);
}

static void open_terminal(struct trial *trial, cc_t deciseconds)
{
    struct termios settings = {0};
    cfmakeraw(&settings);
    settings.c_cc[VMIN] = WHOLE;
    settings.c_cc[VTIME] = deciseconds;
    CHECK(openpty(&trial->far, &trial->near, NULL, &settings, NULL) == 0);
}

static void a_terminal(struct trial *trial)
{
    open_terminal(trial, 0);
}

static void a_timed_terminal(struct trial *trial)
{
    open_terminal(trial, 255);
}

/* What the other end does. */

/* Returns how many descriptors came with the bytes. */
static int expect_pattern(int descriptor, size_t size)
{
    int rights = 0;
    for (size_t at = 0; at < size;) {
        char bytes[4096];
        union control control;
        struct iovec part = {bytes, size - at < sizeof bytes ? size - at : sizeof bytes};
        struct msghdr message = {.msg_iov = &part,
                                 .msg_iovlen = 1,
                                 .msg_control = &control,
                                 .msg_controllen = sizeof control};
        ssize_t count = recvmsg(descriptor, &message, 0);
        if (count < 0)
            count = readv(descriptor, &part, 1);
        else
            rights += message.msg_controllen != 0;
        CHECK(count > 0 && memcmp(bytes, pattern + at, (size_t)count) == 0);
        at += (size_t)count;
    }
    return rights;
}

static void drain(struct trial *trial)
{
    CHECK(expect_pattern(trial->far, SIZE) == 0);
}

static void drain_with_one_descriptor(struct trial *trial)
{
    CHECK(expect_pattern(trial->far, SIZE) == 1);
}

static void feed_first_part(struct trial *trial)
{
    CHECK(write(trial->far, pattern, PART) == PART);
}

static void feed(struct trial *trial)
{
    CHECK(write(trial->far, pattern + PART, PART) == PART);
}

static void feed_surplus(struct trial *trial)
{
    CHECK(write(trial->far, pattern + PART, PART + SURPLUS) == PART + SURPLUS);
}

static ssize_t send_with_descriptor(int socket, struct iovec *parts, size_t count)
{
    union control control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &(int){STDIN_FILENO}, sizeof(int));
    struct msghdr message = {.msg_iov = parts,
                             .msg_iovlen = count,
                             .msg_control = &control,
                             .msg_controllen = CMSG_SPACE(sizeof(int))};
    return sendmsg(socket, &message, 0);
}

static void feed_with_descriptor(struct trial *trial)
{
    CHECK(send_with_descriptor(trial->far, &(struct iovec){pattern + PART, PART}, 1) == PART);
}

static void hang_up(struct trial *trial)
{
    close(trial->far);
}

static void interrupt(struct trial *trial)
{
    CHECK(pthread_kill(trial->thread, SIGUSR1) == 0);
}

static void cancel(struct trial *trial)
{
    CHECK(pthread_cancel(trial->thread) == 0);
}

/* Output. */

static void in_write(struct trial *trial)
{
    CHECK(write(trial->near, pattern, SIZE) == SIZE);
}

static void in_writev(struct trial *trial)
{
    CHECK(writev(trial->near, pieces, 4) == SIZE);
}

static void in_pwritev2(struct trial *trial)
{
    CHECK(pwritev2(trial->near, pieces, 4, -1, 0) == SIZE);
}

static void in_timed_send(struct trial *trial)
{
    set_timeout(trial->near, SO_SNDTIMEO, LONG_SECONDS);
    CHECK(send(trial->near, pattern, SIZE, 0) == SIZE);
}

static void in_sendmsg(struct trial *trial)
{
    CHECK(send_with_descriptor(trial->near, pieces, 4) == SIZE);
}

static void in_sendmmsg(struct trial *trial)
{
    struct mmsghdr messages[] = {{.msg_hdr = {.msg_iov = pieces, .msg_iovlen = 3}},
                                 {.msg_hdr = {.msg_iov = pieces + 3, .msg_iovlen = 1}}};
    CHECK(sendmmsg(trial->near, messages, 2, 0) == 2);
    CHECK(messages[0].msg_len == SIZE / 2 && messages[1].msg_len == SIZE / 2);
}

static int file_of_pattern(void)
{
    int file = memfd_create("pattern", 0);
    CHECK(pwrite(file, pattern, SIZE, 0) == SIZE);
    return file;
}

static void in_sendfile(struct trial *trial)
{
    off_t offset = 0;
    CHECK(sendfile(trial->near, file_of_pattern(), &offset, SIZE + 1) == SIZE && offset == SIZE);
}

static void in_splice(struct trial *trial)
{
    int ends[2];
    CHECK(pipe(ends) == 0 && fcntl(ends[1], F_SETPIPE_SZ, SIZE) >= SIZE);
    CHECK(write(ends[1], pattern, SIZE) == SIZE);
    CHECK(splice(ends[0], NULL, trial->near, NULL, SIZE + 1, 0) == SIZE);
}

/* These wait only for room for their first byte, and must not be made to do more. */
static void in_vmsplice(struct trial *trial)
{
    long room = fcntl(trial->near, F_GETPIPE_SZ);
    CHECK(write(trial->near, pattern, (size_t)room) == room);
    for (long at = room, count; at < SIZE; at += count) {
        count = vmsplice(trial->near, &(struct iovec){pattern + at, (size_t)(SIZE - at)}, 1, 0);
        CHECK(count > 0 && count <= room);
    }
}

static void in_short_write(struct trial *trial)
{
    ssize_t count = write(trial->near, pattern, SIZE);
    CHECK(count > 0 && count < SIZE && is_ending);
}

static void in_reset_write(struct trial *trial)
{
    in_short_write(trial);
    CHECK(write(trial->near, pattern, 1) < 0 && errno == ECONNRESET);
}

static void note_cleanup(struct trial **trial)
{
    (*trial)->was_cleaned_up = true;
}

static void in_cancelled_write(struct trial *trial)
{
    __attribute__((cleanup(note_cleanup))) struct trial *guarded = trial;
    CHECK(write(guarded->near, pattern, SIZE) == -2);
}

/* Input. */

static void expect_received(struct trial *trial, int flags, ssize_t count)
{
    char bytes[WHOLE + 2 * SURPLUS];
    size_t size = flags & MSG_WAITALL ? WHOLE : sizeof bytes;
    feed_first_part(trial);
    CHECK((flags ? recv(trial->near, bytes, size, flags) : read(trial->near, bytes, size)) ==
          count);
    CHECK(memcmp(bytes, pattern, (size_t)count) == 0 && is_ending);
}

static void in_waitall(struct trial *trial)
{
    set_timeout(trial->near, SO_RCVTIMEO, LONG_SECONDS);
    expect_received(trial, MSG_WAITALL, WHOLE);
}

static void in_short_waitall(struct trial *trial)
{
    expect_received(trial, MSG_WAITALL, PART);
}

static void in_peek(struct trial *trial)
{
    expect_received(trial, MSG_WAITALL | MSG_PEEK, WHOLE);
    expect_pattern(trial->near, WHOLE);
}

static void in_read(struct trial *trial)
{
    expect_received(trial, 0, WHOLE + SURPLUS);
}

static void in_low_water_read(struct trial *trial)
{
    set_option(trial->near, SO_RCVLOWAT, WHOLE);
    in_read(trial);
}

static void in_recvmsg(struct trial *trial)
{
    char bytes[WHOLE];
    union control control;
    struct iovec parts[] = {{bytes, 5}, {bytes + 5, WHOLE - 5}};
    struct msghdr message = {.msg_iov = parts,
                             .msg_iovlen = 2,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    feed_first_part(trial);
    CHECK(recvmsg(trial->near, &message, MSG_WAITALL) == WHOLE && !memcmp(bytes, pattern, WHOLE));
    CHECK(!message.msg_flags && message.msg_controllen == CMSG_SPACE(sizeof(int)));
    CHECK(control.header.cmsg_type == SCM_RIGHTS);
}

static void in_recvmmsg(struct trial *trial)
{
    char bytes[WHOLE];
    struct iovec parts[] = {{bytes, PART}, {bytes + PART, PART}};
    struct mmsghdr messages[] = {{.msg_hdr = {.msg_iov = parts, .msg_iovlen = 1}},
                                 {.msg_hdr = {.msg_iov = parts + 1, .msg_iovlen = 1}}};
    feed_first_part(trial);
    CHECK(recvmmsg(trial->near, messages, 2, 0, NULL) == 2 && !memcmp(bytes, pattern, WHOLE));
    CHECK(recv(trial->near, bytes, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN);
}

/* Other waits. Each has one event already, and waits for `far` to be readable too. */

static void wake(struct trial *trial)
{
    CHECK(write(trial->near, "", 1) == 1);
}

static void in_io_getevents(struct trial *trial)
{
    aio_context_t context = 0;
    if (syscall(SYS_io_setup, 2, &context) != 0)
        return; /* the kernel or a container may lack it */
    struct iocb polls[] = {
        {.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = (__u32)trial->near, .aio_buf = POLLOUT},
        {.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = (__u32)trial->far, .aio_buf = POLLIN}};
    struct io_event events[2];
    CHECK(syscall(SYS_io_submit, context, 2, (struct iocb *[]){polls, polls + 1}) == 2);
    CHECK(syscall(SYS_io_getevents, context, 2, 2, events, NULL) == 2);
    CHECK(events[0].obj == (uintptr_t)polls && events[1].obj == (uintptr_t)(polls + 1));
}

/* The read is left to one of the kernel's worker threads, which a pause must not touch. */
static void in_io_uring_enter(struct trial *trial)
{
    struct io_uring_params layout = {0};
    int ring = (int)syscall(SYS_io_uring_setup, 2, &layout);
    if (ring < 0)
        return; /* likewise */
    char *queues = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entries =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    char byte;
    entries[0] = (struct io_uring_sqe){.opcode = IORING_OP_NOP, .flags = IOSQE_ASYNC};
    entries[1] = (struct io_uring_sqe){.opcode = IORING_OP_READ,
                                       .flags = IOSQE_ASYNC,
                                       .fd = trial->far,
                                       .addr = (uintptr_t)&byte,
                                       .len = 1};
    memcpy(queues + layout.sq_off.array, (uint32_t[]){0, 1}, 2 * sizeof(uint32_t));
    *(_Atomic uint32_t *)(queues + layout.sq_off.tail) = 2;
    CHECK(syscall(SYS_io_uring_enter, ring, 2, 2, IORING_ENTER_GETEVENTS, NULL, 0) == 2);
    CHECK(*(_Atomic uint32_t *)(queues + layout.cq_off.tail) == 2);
}

/* The special ones, which end or go on by themselves. */

static void in_timed_connect(struct trial *trial)
{
    while (!is_ending) {
        int client = socket(AF_INET, SOCK_STREAM, 0);
        set_timeout(client, SO_SNDTIMEO, 1);
        CHECK(connect_to_listener(client, trial->far) < 0 && errno == EINPROGRESS);
        close(client);
    }
}

static void in_timed_out_send(struct trial *trial)
{
    while (!is_ending) {
        a_stream(trial);
        set_timeout(trial->near, SO_SNDTIMEO, 1);
        time_t start = time(NULL);
        ssize_t count = send(trial->near, pattern, SIZE, 0);
        CHECK(count > 0 && count < SIZE && time(NULL) > start);
    }
}

/* Never asleep for long, so that a pause finds it running in a call. */
static void in_busy_calls(struct trial *trial)
{
    static char bytes[8 * SIZE];
    int zero = open("/dev/zero", O_RDONLY), file = file_of_pattern();
    int copy = memfd_create("copy", 0);
    (void)trial;
    while (!is_ending) {
        CHECK(getrandom(bytes, SIZE / 4, 0) == SIZE / 4);
        CHECK(read(zero, bytes, sizeof bytes) == sizeof bytes);
        CHECK(copy_file_range(file, &(off_t){0}, copy, &(off_t){0}, SIZE, 0) == SIZE);
        CHECK(lseek(copy, 0, SEEK_SET) == 0 && sendfile(copy, file, &(off_t){0}, SIZE) == SIZE);
    }
}

static void *receive_for_ever(void *context)
{
    static char bytes[SIZE];
    const struct trial *trial = context;
    for (ssize_t count; (count = recv(trial->far, bytes, SIZE, MSG_WAITALL));)
        CHECK(count == SIZE && memcmp(bytes, pattern, SIZE) == 0);
    return NULL;
}

static void in_busy_stream(struct trial *trial)
{
    pthread_t receiver;
    CHECK(pthread_create(&receiver, NULL, receive_for_ever, trial) == 0);
    while (!is_ending)
        in_writev(trial);
    close(trial->near);
    pthread_join(receiver, NULL);
}

static void in_lingering_close(struct trial *trial)
{
    const struct linger linger = {.l_onoff = 1, .l_linger = LONG_SECONDS};
    CHECK(setsockopt(trial->near, SOL_SOCKET, SO_LINGER, &linger, sizeof linger) == 0);
    while (send(trial->near, pattern, SIZE, MSG_DONTWAIT) > 0)
        continue;
    CHECK(close(trial->near) == 0 && is_ending);
}

static void read_all(struct trial *trial)
{
    for (char bytes[4096]; read(trial->far, bytes, sizeof bytes) > 0;)
        continue;
}

/* The parent of a vfork cannot be stopped. Each lasts a fifth of a second. */
static void in_vforks(struct trial *trial)
{
    (void)trial;
    while (!is_ending) {
        pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        if (child == 0)
            _exit(poll(NULL, 0, 200)); // NOLINT(clang-analyzer-unix.Vfork)
        CHECK(waitpid(child, NULL, 0) == child);
    }
}

static struct trial trials[] = {
    {"write_pipe", a_pipe, in_write, drain},
    {"write_terminal", a_terminal, in_write, drain},
    {"writev_pipe", a_pipe, in_writev, drain},
    {"writev_tcp", tcp, in_writev, drain},
    {"pwritev2", a_stream, in_pwritev2, drain},
    {"timed_send", tcp, in_timed_send, drain},
    {"sendmsg", a_stream, in_sendmsg, drain_with_one_descriptor},
    {"sendmmsg", a_stream, in_sendmmsg, drain},
    {"sendfile", tcp, in_sendfile, drain},
    {"splice", a_stream, in_splice, drain},
    {"vmsplice", a_pipe, in_vmsplice, drain},
    {"interrupted_write", a_pipe, in_short_write, interrupt},
    {"reset_write", tcp, in_reset_write, hang_up},
    {"waitall", tcp, in_waitall, feed},
    {"interrupted_waitall", a_stream, in_short_waitall, interrupt},
    {"ended_waitall", a_stream, in_short_waitall, hang_up},
    {"peek", tcp, in_peek, feed},
    {"low_water", a_stream, in_low_water_read, feed_surplus},
    {"vmin", a_terminal, in_read, feed_surplus},
    {"vtime", a_timed_terminal, in_read, feed_surplus},
    {"recvmsg", a_stream, in_recvmsg, feed_with_descriptor},
    {"recvmmsg", datagrams, in_recvmmsg, feed},
    {"io_getevents", a_pipe, in_io_getevents, wake},
    {"io_uring_enter", a_pipe, in_io_uring_enter, wake},
    {"cancelled_write", a_pipe, in_cancelled_write, cancel},
    {"timed_connect", a_listener, in_timed_connect, nothing},
    {"timed_out_send", nothing, in_timed_out_send, nothing},
    {"busy_calls", nothing, in_busy_calls, nothing},
    {"busy_stream", a_stream, in_busy_stream, nothing},
    {"lingering_close", tcp, in_lingering_close, read_all},
    {"vforks", nothing, in_vforks, nothing},
};

#define each_trial(trial) \
    for (struct trial * (trial) = trials; (trial) < trials + sizeof trials / sizeof *trials; \
         (trial)++)

static void *run_trial(void *context)
{
    struct trial *trial = context;
    trial->call(trial);
    return NULL;
}

static void ignore(int number)
{
    (void)number;
}

static void choose(int count, char **names)
{
    bool is_usual = true;
    each_trial(trial)
    {
        is_usual &= trial->release != cancel;
        trial->is_chosen = is_usual && !count;
        for (int i = 0; i < count; i++)
            trial->is_chosen |= strcmp(names[i], trial->name) == 0;
    }
}

_Noreturn static void wait_without_munmap(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_munmap, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) == 0);
    CHECK(write(STDOUT_FILENO, "confined\n", 9) == 9 && getchar() == EOF);
    _exit(0);
}

int main(int count, char **arguments)
{
    for (size_t i = 0; i < SIZE; i++)
        pattern[i] = (char)(i % 251);
    choose(count - 1, arguments + 1);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
    char line[16];
    int status = 0;
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6 && fgets(line, sizeof line, stdin));
    if (strcmp(line, "fork\n") == 0 && fork() > 0)
        return wait(&status) < 0 || status != 0;
    if (strcmp(line, "confine\n") == 0)
        wait_without_munmap();

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    each_trial(trial)
    {
        if (!trial->is_chosen)
            continue;
        trial->open(trial);
        CHECK(pthread_create(&trial->thread, &attributes, run_trial, trial) == 0);
    }
    printf("%d\n", getpid());
    fflush(stdout);
    CHECK(getchar() == EOF);
    is_ending = true;
    each_trial(trial)
    {
        if (!trial->is_chosen)
            continue;
        trial->release(trial);
        CHECK(pthread_join(trial->thread, NULL) == 0);
        CHECK(trial->was_cleaned_up == (trial->release == cancel));
    }
    return 0;
}
