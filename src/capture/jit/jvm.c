#include "capture/jit/jvm.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "capture/jit/code_history.h"
#include "capture/jit/growing_file.h"
#include "capture/processes/proc_files.h"

#define PATIENCE_NS (2 * SECOND)

enum {
    LARGEST_DATA = 16 << 20,
    LONGEST_REPLY = 1 << 16,
};

static bool is_variable(const struct elf_file *file, uint64_t address)
{
    vector_each (segment, &file->segments)
        if (segment->writable && address >= segment->start && address < segment->memory_end)
            return true;
    return false;
}

static bool *flag_named(struct jvm_flags *flags, struct cursor name)
{
    const struct {
        struct text name; /* with its terminator */
        bool *value;
    } known[] = {{TEXT("PreserveFramePointer\0"), &flags->preserves_frame_pointer},
                 {TEXT("DisableAttachMechanism\0"), &flags->disables_attach},
                 {TEXT("ReduceSignalUsage\0"), &flags->reduces_signals}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (cursor_left(&name) >= known[i].name.length &&
            memcmp(name.at, known[i].name.start, known[i].name.length) == 0)
            return known[i].value;
    return NULL;
}

/* In the JVM's table of flags, the address of each is just before its name; or, in old ones, after.
 */
struct jvm_flags jvm_read_flags(pid_t pid, const struct code_region *library)
{
    const struct elf_file *file = &library->module->file;
    struct jvm_flags flags = {0};
    CLEANUP(map_deinit) struct map found = {0};
    vector_each (segment, &file->segments) {
        size_t size = segment->writable ? LESSER(segment->end - segment->start, LARGEST_DATA) : 0;
        AUTO_FREE uint64_t *words = must_malloc(size);
        size_t count =
            proc_read_memory(pid, (library->bias + segment->start) & ~UINT64_C(7), words, size) /
            sizeof *words;
        for (size_t i = 1; i + 1 < count; i++) {
            bool is_before = is_variable(file, words[i - 1] - library->bias);
            if (is_before == is_variable(file, words[i + 1] - library->bias))
                continue;
            bool *flag = flag_named(&flags, elf_file_at(file, words[i] - library->bias));
            uint8_t value;
            if (flag && proc_read_memory(pid, words[is_before ? i - 1 : i + 1], &value, 1)) {
                *flag = value;
                map_insert(&found, (uintptr_t)flag);
            }
        }
    }
    flags.are_known = found.count == 3;
    return flags;
}

/* The first takes the signal, and the second starts once the JVM can act on it. */
static bool has_started(pid_t pid)
{
    AUTO_VECTOR u32_vector tids = {0};
    proc_list_threads(pid, &tids);
    bool has_dispatcher = false, has_service = false;
    vector_each (tid, &tids) {
        AUTO_FREE char *name = proc_thread_name(pid, (pid_t)*tid);
        has_dispatcher |= name && starts_with(name, "Signal Dispatch");
        has_service |= name && starts_with(name, "Service Thread");
    }
    return has_dispatcher && has_service;
}

static bool exists(const struct jvm *jvm, const char *name)
{
    return faccessat(jvm->temporary_folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static struct error *start_listener(struct jvm *jvm, const char *socket_name)
{
    if (!jvm->flags.are_known)
        return error_new("it is not a HotSpot that dwell knows");
    if (jvm->flags.disables_attach)
        return error_new("it runs with -XX:+DisableAttachMechanism");
    /* The descriptor keeps the signal from a later process with its id. */
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, jvm->pid, 0);
    int64_t user;
    if (jvm->was_signalled || jvm->flags.reduces_signals || process < 0 || !has_started(jvm->pid) ||
        !proc_read_status_number(jvm->pid, "Uid", &user))
        return NULL;
    AUTO_FREE char *name = format_string(".attach_pid%d", jvm->inner_pid);
    AUTO_CLOSE int trigger =
        openat(jvm->temporary_folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, OWNER_ONLY);
    if (trigger < 0)
        return errno == EEXIST && exists(jvm, socket_name)
                   ? NULL
                   : error_from_errno("cannot create /tmp/%s", name);
    if (fchown(trigger, (uid_t)user, (gid_t)-1) != 0 ||
        syscall(SYS_pidfd_send_signal, process, SIGQUIT, NULL, 0) != 0) {
        struct error *error = errno == ESRCH ? NULL : error_from_errno("cannot signal it");
        unlinkat(jvm->temporary_folder, name, 0);
        return error;
    }
    jvm->was_signalled = true;
    bool is_pending = true;
    for (int64_t until_ns = monotonic_ns() + PATIENCE_NS;
         is_pending && monotonic_ns() < until_ns;) {
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
        struct proc_status status;
        is_pending =
            !exists(jvm, socket_name) && proc_read_status(jvm->pid, &status) && !status.has_exited;
    }
    /* A JVM that is stopped must still find it when it goes on. */
    if (!is_pending)
        unlinkat(jvm->temporary_folder, name, 0);
    return NULL;
}

/* False if the JVM did not answer. */
static bool send_command(const struct jvm *jvm, const char *socket_name, struct buffer *reply)
{
    static const char request[] = "1\0jcmd\0Compiler.perfmap\0\0"; /* a version, and four words */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s",
             jvm->temporary_folder, socket_name);
    AUTO_CLOSE int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval patience = {.tv_sec = PATIENCE_NS / SECOND};
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    struct ucred peer;
    return connect(connection, (struct sockaddr *)&address, sizeof address) == 0 &&
           getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.pid == jvm->pid &&
           send(connection, request, sizeof request, MSG_NOSIGNAL) == sizeof request &&
           read_to_end(connection, LONGEST_REPLY, reply) && reply->count;
}

struct error *jvm_ask_for_map(struct jvm *jvm, struct buffer *map)
{
    AUTO_FREE char *socket_name = format_string(".java_pid%d", jvm->inner_pid);
    AUTO_FREE char *map_name = format_string("perf-%d.map", jvm->inner_pid);
    AUTO_BUFFER struct buffer reply = {0};
    if (!exists(jvm, socket_name))
        TRY(start_listener(jvm, socket_name));
    bool was_there = exists(jvm, map_name), is_foreign = false;
    bool has_answered = send_command(jvm, socket_name, &reply);
    AUTO_CLOSE int file =
        open_file_of_process(jvm->pid, jvm->temporary_folder, map_name, &is_foreign);
    if (!was_there && !is_foreign)
        unlinkat(jvm->temporary_folder, map_name, 0);
    if (!has_answered)
        return NULL;
    if (!starts_with(buffer_string(&reply), "0\n"))
        return error_new("it has no command Compiler.perfmap, which came with Java 16");
    if (is_foreign)
        return error_new("/tmp/%s belongs to another user", map_name);
    if (file >= 0 && !read_to_end(file, MOST_JIT_BYTES, map))
        return error_from_errno("cannot read /tmp/%s", map_name);
    return NULL;
}
