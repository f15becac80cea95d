/*
 * A program that is started without dwell's environment holds nothing that could report it, so it
 * is found from outside. Perf events tell of every exec, and each process that joins the session
 * leaves its time there: an exec with no later arrival was not followed. Without perf events the
 * recorder looks at its descendants in /proc, which can miss one that lives for some milliseconds.
 * The preloaded library also tells of an exec that drops the variables: see
 * runtime/preload/exec_hooks.c.
 */
#include "capture/session/unfollowed.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "capture/collect/file_check.h"
#include "capture/processes/libdwell_marks.h"
#include "capture/processes/preloading.h"
#include "runtime/figures/proc_stat.h"
#include "wire/gate.h"

enum {
    /* Looking at /proc takes at most one part in this many of a processor. */
    SCAN_SHARE = 200,
    LONGEST_PROC_FILE = 16 << 20,
    MAX_REMEMBERED = 1 << 16,
};

/* How long a program that has dwell's variables may take to load and join. */
#define TIME_TO_JOIN_NS SECOND

static bool is_watching(const struct unfollowed *unfollowed)
{
    return unfollowed->pool && unfollowed->pool->session;
}

static void forget_arrivals(struct unfollowed *unfollowed)
{
    map_deinit(&unfollowed->joined_ns);
    unfollowed->blind_until_ns = monotonic_ns();
}

static void read_arrivals(struct unfollowed *unfollowed)
{
    const struct shared_pool *pool = unfollowed->pool;
    uint32_t last = pool->session->last_arrival;
    if (last - unfollowed->arrivals_read > ARRIVALS ||
        unfollowed->joined_ns.count > MAX_REMEMBERED) {
        forget_arrivals(unfollowed);
        unfollowed->arrivals_read = last;
    }
    /* One that is still being written is read again next time, and so are those after it. */
    bool is_whole = true;
    for (uint32_t number = unfollowed->arrivals_read + 1; number != last + 1; number++) {
        const struct arrival *arrival = session_arrival(pool->session, &pool->layout, number);
        uint64_t stamp = arrival->stamp;
        is_whole &= (uint32_t)stamp == number;
        if ((uint32_t)stamp == number)
            map_insert(&unfollowed->joined_ns, stamp >> 32)->number = (uint64_t)arrival->time_ns;
        if (is_whole)
            unfollowed->arrivals_read = number;
    }
}

/* A search of a program for a libdwell that is linked in, which would have had spans. */
struct spans_check {
    struct file_check check;
    struct refusals *refusals;
    struct unfollowed_program program;
    char path[];
};

static void find_spans(struct file_check *check, const struct elf_file *file)
{
    ((struct spans_check *)check)->program.has_spans = libdwell_held_by(file) == LIBDWELL_CURRENT;
}

static void report_spans(struct file_check *check)
{
    const struct spans_check *found = (struct spans_check *)check;
    if (check->module)
        check->module->lacks_libdwell = !found->program.has_spans;
    refusals_explain_unfollowed(found->refusals, found->program);
}

/* `module` is the file's, or NULL. Other notices tell of a program that cannot be preloaded into.
 */
static void explain(struct unfollowed *unfollowed, struct unfollowed_program program,
                    const struct elf_file *file, struct module *module)
{
    struct collector *collector = unfollowed->refusals->collector;
    program.has_spans &= collector->offers_session;
    program.is_preloadable = collector->preloads && !preloading_obstacle_of(file);
    if (!collector->offers_session || program.has_spans || (module && module->lacks_libdwell)) {
        refusals_explain_unfollowed(unfollowed->refusals, program);
        return;
    }
    size_t path_size = strlen(program.path) + 1;
    struct spans_check *search = must_malloc(sizeof *search + path_size);
    *search = (struct spans_check){.check = {.read = find_spans,
                                             .report = report_spans,
                                             .module = module,
                                             .descriptor = module ? -1 : elf_file_reopen(file)},
                                   .refusals = unfollowed->refusals,
                                   .program = program};
    search->program.path = memcpy(search->path, program.path, path_size);
    file_check_submit(&collector->checks, &search->check);
}

static bool maps_libdwell(const struct address_space *space)
{
    vector_each (region, &space->regions)
        if (region->module && region->module->readable &&
            starts_with(path_base(region->module->path), "libdwell.so") &&
            libdwell_held_by(&region->module->file) == LIBDWELL_CURRENT)
            return true;
    return false;
}

void unfollowed_check(struct unfollowed *unfollowed, const struct process *process)
{
    struct module *program = process->kernel_view.executable;
    if (!is_watching(unfollowed) || process->exec_ns <= unfollowed->blind_until_ns || !program ||
        !program->readable)
        return;
    /* One that still runs may be on its way in. */
    if (!process->has_exited && monotonic_ns() - process->exec_ns < TIME_TO_JOIN_NS)
        return;
    read_arrivals(unfollowed);
    if (process->exec_ns <= unfollowed->blind_until_ns ||
        (map_find(&unfollowed->joined_ns, (uint64_t)process->pid) &&
         (int64_t)map_find(&unfollowed->joined_ns, (uint64_t)process->pid)->number >=
             process->exec_ns))
        return;
    explain(unfollowed,
            (struct unfollowed_program){.pid = process->pid,
                                        .path = program->path,
                                        .has_spans = maps_libdwell(&process->kernel_view)},
            &program->file, program);
}

static bool read_proc_file(pid_t pid, const char *name, struct buffer *contents)
{
    AUTO_FREE char *path = format_string("/proc/%d/%s", pid, name);
    return read_file(path, LONGEST_PROC_FILE, contents);
}

static bool holds(const struct buffer *contents, const char *wanted)
{
    return contents->count && memmem(contents->items, contents->count, wanted, strlen(wanted));
}

/* Differs from one exec to the next. 0 during one, when the environment reads as empty. */
static uint64_t read_exec_mark(pid_t pid)
{
    AUTO_FREE char *path = format_string("/proc/%d/stat", pid);
    struct proc_stat status;
    if (!proc_stat_read(path, &status) || !status.fields[STAT_START_CODE])
        return 0;
    return status.fields[STAT_END_CODE] ^ status.fields[STAT_START_STACK];
}

/* For a process that has dwell's variables: whether a sandbox may have kept it from joining. */
static bool may_be_shut_out(struct unfollowed *unfollowed, pid_t pid, uint64_t exec_mark)
{
    bool has_own_users = proc_is_in_other_namespace(pid, "user");
    /* Then neither our descriptors in /proc nor our socket are within its reach. */
    if (has_own_users && proc_is_in_other_namespace(pid, "net"))
        return true;
    if (!has_own_users && !proc_is_in_other_namespace(pid, "pid") &&
        !proc_is_in_other_namespace(pid, "mnt") && !proc_is_in_other_namespace(pid, "time"))
        return false;
    if (unfollowed->waiting_since_ns.count > MAX_REMEMBERED)
        map_deinit(&unfollowed->waiting_since_ns);
    uint64_t key = exec_mark ^ map_key_pair((uint32_t)pid, 0);
    if (!map_find(&unfollowed->waiting_since_ns, key))
        map_insert(&unfollowed->waiting_since_ns, key)->number = (uint64_t)monotonic_ns();
    return monotonic_ns() - (int64_t)map_find(&unfollowed->waiting_since_ns, key)->number >
           TIME_TO_JOIN_NS;
}

static void inspect(struct unfollowed *unfollowed, pid_t pid)
{
    AUTO_BUFFER struct buffer environment = {0};
    AUTO_BUFFER struct buffer mappings = {0};
    uint64_t mark = read_exec_mark(pid);
    if (!mark || !read_proc_file(pid, "environ", &environment))
        return;
    bool has_variables =
        holds(&environment, SESSION_VARIABLE "=") &&
        (!unfollowed->refusals->collector->preloads || holds(&environment, GATE_PATH_MARK));
    if (has_variables && !may_be_shut_out(unfollowed, pid, mark))
        return;
    /* A server that has joined may have written its title over its environment since. */
    if (!read_proc_file(pid, "maps", &mappings) || !mappings.count ||
        holds(&mappings, "/memfd:dwell-"))
        return;
    AUTO_FREE char *link = format_string("/proc/%d/exe", pid);
    char path[PATH_MAX] = "";
    if (readlink(link, path, sizeof path - 1) < 0)
        return;
    /* Each scan finds the process again. Only a libdwell that it has loaded since is news. */
    bool maps_library = holds(&mappings, "/libdwell.so");
    uint64_t key = hash_pair(mark, map_key_pair((uint32_t)pid, maps_library));
    if (map_find(&unfollowed->explained, key))
        return;
    CLEANUP(elf_file_deinit) struct elf_file file;
    if (!preloading_open_program(&file, link) || read_exec_mark(pid) != mark)
        return;
    if (unfollowed->explained.count > MAX_REMEMBERED)
        map_deinit(&unfollowed->explained);
    map_insert(&unfollowed->explained, key);
    /* A report that the process sent before its exec has the true cause, and must come first. */
    refusals_drain(unfollowed->refusals);
    explain(unfollowed,
            (struct unfollowed_program){.pid = pid,
                                        .path = path,
                                        .cause = has_variables ? UNFOLLOWED_SANDBOXED
                                                               : UNFOLLOWED_NO_ENVIRONMENT,
                                        .has_spans = maps_library || libdwell_is_named_by(&file)},
            &file, NULL);
}

static void add_children(pid_t pid, u32_vector *pids)
{
    AUTO_VECTOR u32_vector tids = {0};
    proc_list_threads(pid, &tids);
    vector_each (tid, &tids) {
        AUTO_FREE char *name = format_string("task/%u/children", *tid);
        AUTO_BUFFER struct buffer children = {0};
        read_proc_file(pid, name, &children);
        char *at = (char *)buffer_string(&children);
        for (uint32_t child; (child = (uint32_t)strtoul(at, &at, 10));)
            vector_push(pids, child);
    }
}

static int64_t thread_cpu_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec;
}

static void scan_descendants(struct unfollowed *unfollowed)
{
    const struct collector *collector = unfollowed->refusals->collector;
    u32_vector *pids = &unfollowed->descendants;
    if (sleep_witness_asks_for_reading(collector->sleep_witness, &unfollowed->listed_ns)) {
        pids->count = 0;
        add_children(getpid(), pids);
        /* A kernel may be built without the lists of children. */
        if (!pids->count)
            vector_push(pids, (uint32_t)collector->root);
        for (size_t i = 0; i < pids->count; i++)
            add_children((pid_t)pids->items[i], pids);
    }
    vector_each (pid, pids)
        inspect(unfollowed, (pid_t)*pid);
}

void unfollowed_poll(struct unfollowed *unfollowed)
{
    if (!is_watching(unfollowed))
        return;
    read_arrivals(unfollowed);
    const struct collector *collector = unfollowed->refusals->collector;
    if (collector->hears_of_execs || !(collector->offers_session || collector->preloads) ||
        monotonic_ns() < unfollowed->scan_at_ns)
        return;
    int64_t before_ns = thread_cpu_ns();
    scan_descendants(unfollowed);
    unfollowed->scan_at_ns = monotonic_ns() + (thread_cpu_ns() - before_ns) * SCAN_SHARE;
}

void unfollowed_deinit(struct unfollowed *unfollowed)
{
    map_deinit(&unfollowed->joined_ns);
    map_deinit(&unfollowed->waiting_since_ns);
    map_deinit(&unfollowed->explained);
    vector_free(&unfollowed->descendants);
}
