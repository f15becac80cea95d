#include "capture/processes/proc_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "runtime/figures/proc_stat.h"

enum {
    MAX_PROC_FILE = 256 << 20,
    EXIT_CODE_FIELD = 52,
    EXITING_FLAG = 0x4,            /* PF_EXITING */
    KERNEL_WORKER_FLAG = 0x10,     /* PF_IO_WORKER */
    FORK_FLAG = 0x40,              /* PF_FORKNOEXEC */
    KERNEL_THREAD_FLAG = 0x200000, /* PF_KTHREAD */
};

static bool read_proc(pid_t pid, const char *name, struct buffer *contents)
{
    AUTO_FREE char *path = format_string("/proc/%d/%s", pid, name);
    return read_file(path, MAX_PROC_FILE, contents);
}

static struct cpu_times cpu_times_of(const struct proc_stat *parsed, enum proc_stat_field user,
                                     enum proc_stat_field kernel)
{
    int64_t kernel_ns = (int64_t)proc_stat_time_ns(parsed, kernel);
    return (struct cpu_times){.total_ns = (int64_t)proc_stat_time_ns(parsed, user) + kernel_ns,
                              .kernel_ns = kernel_ns};
}

static bool read_stat(pid_t pid, const char *name, struct proc_status *status)
{
    AUTO_FREE char *path = format_string("/proc/%d/%s", pid, name);
    struct proc_stat parsed;
    if (!proc_stat_read(path, &parsed))
        return false;
    *status = (struct proc_status){
        .parent = (pid_t)parsed.fields[STAT_PARENT],
        .own = cpu_times_of(&parsed, STAT_USER_TIME, STAT_SYSTEM_TIME),
        .children = cpu_times_of(&parsed, STAT_CHILDREN_USER_TIME, STAT_CHILDREN_SYSTEM_TIME),
        .start_ns = (int64_t)proc_stat_time_ns(&parsed, STAT_START_TIME),
        .is_exiting = parsed.fields[STAT_FLAGS] & EXITING_FLAG,
        .is_zombie = parsed.state == 'Z',
        .has_exited = proc_stat_has_exited(&parsed),
        .is_uninterruptible = parsed.state == 'D',
        .is_fork = parsed.fields[STAT_FLAGS] & FORK_FLAG,
        .is_kernel_thread = parsed.fields[STAT_FLAGS] & KERNEL_THREAD_FLAG,
        .is_kernel_worker = parsed.fields[STAT_FLAGS] & KERNEL_WORKER_FLAG,
    };
    return true;
}

bool proc_read_status(pid_t pid, struct proc_status *status)
{
    return read_stat(pid, "stat", status);
}

bool proc_read_thread_status(pid_t pid, pid_t tid, struct proc_status *status)
{
    AUTO_FREE char *name = format_string("task/%d/stat", tid);
    return read_stat(pid, name, status);
}

bool proc_read_exit_status(pid_t pid, int *status)
{
    AUTO_BUFFER struct buffer text = {0};
    struct proc_stat parsed;
    /* To one who may not trace it, the kernel says 0. The same are refused its namespaces. */
    if (!read_proc(pid, "stat", &text) || !proc_stat_parse(buffer_string(&text), &parsed) ||
        !(parsed.fields[STAT_FLAGS] & EXITING_FLAG) || parsed.fields[STAT_THREADS] > 1 ||
        !proc_namespace(pid, "user"))
        return false;
    const char *field = strrchr(text.items, ')');
    for (int number = 2; field && number < EXIT_CODE_FIELD; number++)
        field = strchr(field + 1, ' ');
    if (field)
        *status = (int)strtol(field, NULL, 10);
    return field;
}

/* "NUMBER ARGUMENT... SP PC", "-1 SP PC" or "running" */
bool proc_read_system_call(pid_t pid, pid_t tid, struct proc_system_call *call)
{
    AUTO_FREE char *name = format_string("task/%d/syscall", tid);
    AUTO_BUFFER struct buffer contents = {0};
    if (!read_proc(pid, name, &contents))
        return false;
    char *at;
    call->number = strtol(buffer_string(&contents), &at, 10);
    for (size_t i = 0; i < COUNT_OF(call->arguments); i++)
        call->arguments[i] = strtoull(at, &at, 16);
    return at != contents.items && call->number >= 0;
}

char *proc_thread_name(pid_t pid, pid_t tid)
{
    AUTO_FREE char *name = format_string("task/%d/comm", tid);
    AUTO_BUFFER struct buffer contents = {0};
    return read_proc(pid, name, &contents) && contents.count
               ? copy_prefix(contents.items, contents.count - 1)
               : NULL;
}

bool proc_read_command(pid_t pid, struct buffer *words)
{
    return read_proc(pid, "cmdline", words);
}

/* "running"; or the call's number and any arguments, the stack pointer and the program counter. */
uint64_t proc_blocked_stack_pointer(pid_t pid, pid_t tid)
{
    AUTO_FREE char *name = format_string("task/%d/syscall", tid);
    AUTO_BUFFER struct buffer contents = {0};
    char *pc = read_proc(pid, name, &contents) ? strrchr(buffer_string(&contents), ' ') : NULL;
    const char *sp = pc ? memrchr(contents.items, ' ', (size_t)(pc - contents.items)) : NULL;
    return sp ? strtoull(sp, NULL, 16) : 0;
}

static bool list_ids(const char *path, u32_vector *ids)
{
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        uint32_t id = (uint32_t)strtoul(entry->d_name, NULL, 10);
        if (id)
            vector_push(ids, id);
    }
    closedir(folder);
    return true;
}

bool proc_list_processes(u32_vector *pids)
{
    return list_ids("/proc", pids);
}

bool proc_list_threads(pid_t pid, u32_vector *tids)
{
    AUTO_FREE char *path = format_string("/proc/%d/task", pid);
    return list_ids(path, tids);
}

bool proc_read_switches(pid_t pid, pid_t tid, struct proc_switches *switches)
{
    static const char voluntary[] = "\nvoluntary_ctxt_switches:";
    static const char involuntary[] = "\nnonvoluntary_ctxt_switches:";
    AUTO_FREE char *name = format_string("task/%d/status", tid);
    AUTO_BUFFER struct buffer contents = {0};
    const char *first =
        read_proc(pid, name, &contents) ? strstr(buffer_string(&contents), voluntary) : NULL;
    const char *second = first ? strstr(first, involuntary) : NULL;
    if (second)
        *switches =
            (struct proc_switches){.voluntary = strtoull(first + strlen(voluntary), NULL, 10),
                                   .involuntary = strtoull(second + strlen(involuntary), NULL, 10)};
    return second;
}

bool proc_list_children(pid_t pid, u32_vector *pids)
{
    AUTO_VECTOR u32_vector all = {0};
    if (!proc_list_processes(&all))
        return false;
    vector_each (other, &all) {
        struct proc_status status;
        if (proc_read_status((pid_t)*other, &status) && status.parent == pid)
            vector_push(pids, *other);
    }
    return true;
}

/* "START-END rwxp OFFSET MAJOR:MINOR INODE PATH" */
bool proc_parse_mapping(char *line, struct proc_mapping *mapping)
{
    *mapping = (struct proc_mapping){.start = strtoull(line, &line, 16)};
    mapping->end = strtoull(line + (*line == '-'), &line, 16);
    if (strlen(line) < sizeof " rwxp")
        return false;
    mapping->is_code = line[3] == 'x';
    mapping->offset = strtoull(line + strlen(" rwxp"), &line, 16);
    line += strspn(line, " ");
    mapping->file.inode = strtoull(line + strcspn(line, " "), &line, 10);
    mapping->file.path = line + strspn(line, " ");
    return true;
}

bool proc_read_mappings(pid_t pid, struct proc_mappings *mappings)
{
    if (!read_proc(pid, "maps", &mappings->text))
        return false;
    char *rest = NULL;
    for (char *line = strtok_r(buffer_string(&mappings->text), "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        struct proc_mapping mapping;
        if (proc_parse_mapping(line, &mapping))
            vector_push(&mappings->all, mapping);
    }
    return true;
}

void proc_mappings_deinit(struct proc_mappings *mappings)
{
    vector_free(&mappings->all);
    buffer_deinit(&mappings->text);
}

bool proc_read_status_number(pid_t pid, const char *key, int64_t *value)
{
    AUTO_BUFFER struct buffer contents = {0};
    AUTO_FREE char *start = format_string("\n%s:", key);
    const char *line =
        read_proc(pid, "status", &contents) ? strstr(buffer_string(&contents), start) : NULL;
    if (line)
        *value = strtoll(line + strlen(start), NULL, 10);
    return line;
}

bool proc_read_descriptor(pid_t pid, int descriptor, struct proc_descriptor *file)
{
    AUTO_FREE char *name = format_string("fdinfo/%d", descriptor);
    AUTO_FREE char *path = format_string("/proc/%d/fd/%d", pid, descriptor);
    AUTO_BUFFER struct buffer contents = {0};
    const char *flags =
        read_proc(pid, name, &contents) ? strstr(buffer_string(&contents), "\nflags:") : NULL;
    if (!flags)
        return false;
    file->position = strtoll(contents.items + strlen("pos:"), NULL, 10);
    file->flags = strtoll(flags + strlen("\nflags:"), NULL, 8);
    return stat(path, &file->status) == 0;
}

bool proc_read_setting(const char *path, int64_t *value)
{
    AUTO_BUFFER struct buffer contents = {0};
    if (!read_file(path, MAX_PROC_FILE, &contents))
        return false;
    *value = strtoll(buffer_string(&contents), NULL, 10);
    return true;
}

ino_t proc_namespace(pid_t pid, const char *kind)
{
    AUTO_FREE char *path = format_string("/proc/%d/ns/%s", pid, kind);
    struct stat namespace;
    return stat(path, &namespace) == 0 ? namespace.st_ino : 0;
}

bool proc_is_in_other_namespace(pid_t pid, const char *kind)
{
    ino_t its = proc_namespace(pid, kind);
    return its && its != proc_namespace(getpid(), kind);
}

bool proc_borrows_memory(pid_t pid)
{
    struct proc_status status;
    return proc_read_status(pid, &status) &&
           syscall(SYS_kcmp, pid, status.parent, KCMP_VM, 0, 0) == 0;
}

/* "monotonic SECONDS NANOSECONDS", and then other clocks */
int64_t proc_clock_offset_ns(pid_t pid)
{
    AUTO_BUFFER struct buffer offsets = {0};
    /* The file is of the namespace that its children get. If that is another, ask its parent. */
    for (struct proc_status status;
         proc_namespace(pid, "time") != proc_namespace(pid, "time_for_children");)
        pid = proc_read_status(pid, &status) ? status.parent : 0;
    char *at =
        read_proc(pid, "timens_offsets", &offsets) ? strchr(buffer_string(&offsets), ' ') : NULL;
    int64_t seconds = at ? strtoll(at, &at, 10) : 0;
    return seconds * SECOND + (at ? strtoll(at, NULL, 10) : 0);
}

/* The auxiliary vector has addresses that each exec chooses at random. */
uint64_t proc_image_hash(pid_t pid)
{
    AUTO_BUFFER struct buffer vector = {0};
    return read_proc(pid, "auxv", &vector) && vector.count ? hash_bytes(vector.items, vector.count)
                                                           : 0;
}

/* NSpid lists a thread's ids, from our namespace down to its own. */
pid_t proc_inner_id(pid_t pid, pid_t tid)
{
    AUTO_FREE char *name = format_string("task/%d/status", tid);
    AUTO_BUFFER struct buffer status = {0};
    const char *line =
        read_proc(pid, name, &status) ? strstr(buffer_string(&status), "\nNSpid:") : NULL;
    const char *last = line ? memrchr(line, '\t', strcspn(line + 1, "\n") + 1) : NULL;
    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

ino_t proc_program_inode(pid_t pid)
{
    AUTO_FREE char *link = format_string("/proc/%d/exe", pid);
    struct stat program;
    return stat(link, &program) == 0 ? program.st_ino : 0;
}

int64_t proc_cpu_clock_ns(pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    return clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &used) == 0
               ? timespec_ns(used)
               : 0;
}

size_t proc_read_memory(pid_t pid, uint64_t address, void *copy, size_t size)
{
    struct iovec to = {.iov_base = copy, .iov_len = size};
    struct iovec from = {.iov_base = (void *)address, .iov_len = size};
    ssize_t copied = process_vm_readv(pid, &to, 1, &from, 1, 0);
    return copied > 0 ? (size_t)copied : 0;
}
