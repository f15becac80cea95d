#include "capture/go/discovery.h"

#include <errno.h>

#include "capture/waits/wait_site.h"

static const struct chore_pace search_pace = {
    .rarity = 400, .shortest_rest_ns = 10 * MILLISECOND, .longest_rest_ns = SECOND};

struct candidate {
    ino_t program; /* that was judged */
    bool is_taken;
    struct address_space code; /* empty unless it is Go, and has yet to be taken */
    uint64_t round;
};

/*
 * Go's runtime starts a second thread before any of the program's code. A child between fork and
 * exec has only one, and must not count: it has its parent's memory, and so its goroutines.
 */
static bool has_threads(pid_t pid)
{
    AUTO_FREE char *path = format_string("/proc/%d/task", pid);
    struct stat folder;
    return stat(path, &folder) == 0 && folder.st_nlink > 3; /* two links, and one for each */
}

static bool runs_go(pid_t pid)
{
    AUTO_FREE char *link = format_string("/proc/%d/exe", pid);
    CLEANUP(elf_file_deinit) struct elf_file file;
    struct error *error = elf_file_open(&file, link);
    bool is_go = !error && go_built(&file);
    error_free(error);
    return is_go;
}

static int64_t attached_while_running(const struct go_process *process)
{
    int64_t attached_ns = founders_attached_ns(&process->collector->founders, process->pid);
    /* The runtime's clock is ours, unless it has a time namespace of its own. */
    return (int64_t)process->start_time < attached_ns ||
                   proc_is_in_other_namespace(process->pid, "time")
               ? attached_ns
               : 0;
}

static void try_to_take(struct go_discovery *discovery, pid_t pid, struct candidate *candidate,
                        go_process_taker *take, void *context)
{
    struct go_binary *binary = go_binaries_get(&discovery->binaries, candidate->code.executable);
    if (!binary->is_ready)
        return;
    struct go_process process = {.collector = discovery->binaries.collector,
                                 .pid = pid,
                                 .code = candidate->code,
                                 .layout = &binary->layout,
                                 .bias = address_space_program_bias(&candidate->code)};
    if (!binary->layout.start_time || !go_read_variable(&process, binary->layout.start_time,
                                                        &process.start_time, sizeof(uint64_t))) {
        if (binary->layout.start_time && errno == EPERM)
            go_binaries_explain_denial(&discovery->binaries, binary,
                                       site_reader_explain_denial(discovery->is_launched));
        else if (binary->layout.start_time)
            candidate->program = 0; /* it is in an exec, perhaps of the same file */
        address_space_deinit(&candidate->code);
        return;
    }
    /* What was read counts only if the process still runs the program that it was read for. */
    AUTO_FREE char *name = proc_thread_name(pid, pid);
    if (!process.start_time || !name || proc_program_inode(pid) != candidate->program ||
        !go_process_refresh(&process))
        return;
    strncpy(process.name, name, sizeof process.name - 1);
    process.attached_ns = attached_while_running(&process);
    candidate->code = (struct address_space){0};
    candidate->is_taken = true;
    binary->users++;
    take(context, process);
}

static void consider(struct go_discovery *discovery, pid_t pid, go_process_taker *take,
                     void *context)
{
    struct map_entry *entry = map_insert(&discovery->candidates, (uint32_t)pid);
    struct candidate *candidate = entry->pointer =
        entry->pointer ?: must_calloc(1, sizeof *candidate);
    candidate->round = discovery->round;
    if (candidate->is_taken || !has_threads(pid))
        return;
    ino_t program = proc_program_inode(pid);
    if (program != candidate->program) {
        candidate->program = program;
        address_space_deinit(&candidate->code);
        bool is_go = runs_go(pid);
        if (is_go)
            collector_read_mappings(discovery->binaries.collector, pid, &candidate->code);
        /* In the middle of an exec, /proc says nothing. */
        if (is_go ? !candidate->code.executable : proc_program_inode(pid) != program)
            candidate->program = 0;
    }
    if (candidate->code.executable && candidate->code.executable->is_go)
        try_to_take(discovery, pid, candidate, take, context);
}

static void destroy_candidate(struct candidate *candidate)
{
    address_space_deinit(&candidate->code);
    free(candidate);
}

static void forget_the_gone(struct go_discovery *discovery)
{
    AUTO_VECTOR u32_vector gone = {0};
    map_each (entry, &discovery->candidates) {
        const struct candidate *candidate = entry->pointer;
        if (candidate->round != discovery->round && !candidate->is_taken)
            vector_push(&gone, (uint32_t)entry->key);
    }
    vector_each (pid, &gone) {
        destroy_candidate(map_pointer(&discovery->candidates, *pid));
        map_remove(&discovery->candidates, *pid);
    }
}

static void list_by_perf(struct go_discovery *discovery)
{
    discovery->members.count = 0;
    vector_each (process, &discovery->binaries.collector->processes.in_order) {
        const struct module *program = (*process)->kernel_view.executable;
        if (program && program->is_go && !(*process)->has_exited)
            vector_push(&discovery->members, (uint32_t)(*process)->pid);
    }
}

static void list_by_proc(struct go_discovery *discovery, int64_t now_ns)
{
    if (now_ns < discovery->listing.due_ns)
        return;
    chore_begin(&discovery->listing);
    discovery->members.count = 0;
    family_list(&discovery->family, &discovery->members);
    chore_end(&discovery->listing, search_pace);
}

static bool is_waiting_for_any(const struct go_discovery *discovery)
{
    map_each (entry, &discovery->candidates)
        if (((struct candidate *)entry->pointer)->code.executable)
            return true;
    return false;
}

void go_discovery_look(struct go_discovery *discovery, go_process_taker *take, void *context)
{
    const struct collector *collector = discovery->binaries.collector;
    int64_t now_ns = monotonic_ns();
    worker_poll(&discovery->binaries.worker);
    if (collector->hears_of_execs) {
        list_by_perf(discovery);
    } else {
        /* The command is likely to be the program, and it has no threads at first. */
        bool is_urgent =
            now_ns < collector->start_ns + 100 * MILLISECOND || is_waiting_for_any(discovery);
        if (!is_urgent && (now_ns < discovery->check.due_ns ||
                           sleep_witness_saw_all_asleep(collector->sleep_witness, now_ns - SECOND)))
            return;
        list_by_proc(discovery, now_ns);
    }
    if (!discovery->members.count && !discovery->candidates.count)
        return;
    if (!collector->hears_of_execs)
        chore_begin(&discovery->check);
    discovery->round++;
    vector_each (pid, &discovery->members)
        consider(discovery, (pid_t)*pid, take, context);
    forget_the_gone(discovery);
    if (!collector->hears_of_execs)
        chore_end(&discovery->check, search_pace);
}

void go_discovery_note_end(struct go_discovery *discovery, pid_t pid)
{
    destroy_candidate(map_pointer(&discovery->candidates, (uint32_t)pid));
    map_remove(&discovery->candidates, (uint32_t)pid);
}

void go_discovery_release(struct go_discovery *discovery, struct go_process *process)
{
    go_binaries_find(&discovery->binaries, go_process_module(process))->users--;
    address_space_deinit(&process->code);
}

void go_discovery_deinit(struct go_discovery *discovery)
{
    map_each (entry, &discovery->candidates)
        destroy_candidate(entry->pointer);
    map_deinit(&discovery->candidates);
    vector_free(&discovery->members);
    family_deinit(&discovery->family);
    go_binaries_deinit(&discovery->binaries);
}
