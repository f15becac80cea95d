#include "capture/process_log.h"

#include <unistd.h>

#include "base/chore.h"
#include "capture/recorder.h"

/* Of looking for processes, without perf events. */
static const struct chore_pace look_pace = {
    .rarity = 400, .shortest_rest_ns = 20 * MILLISECOND, .longest_rest_ns = SECOND};

/* A fork that is younger than this is likely to be about to exec. */
#define YOUTH_NS SECOND

struct logged_process {
    pid_t pid;
    pid_t parent;
    char name[TASK_NAME_SIZE];
    int64_t begin_ns;
    int64_t end_ns; /* 0 while it runs */
    int64_t exec_ns;
    int64_t cpu_before_ns;
    int64_t cpu_ns;
    uint32_t flags;
    bool is_written;    /* as it is now, but for its times */
    bool lacks_command; /* that goes with its name. Within an exec the name changes first */
    bool is_fork;       /* that has not called exec */
    uint64_t round;     /* in which it was last there */
    struct process_facts facts;
};

struct process_log {
    struct collector *collector;
    struct task_watch *watch;
    struct family family;
    struct map processes; /* by pid */
    uint64_t round;
    struct chore look;
    int64_t looked_ns;
};

static void read_from_proc(const struct process_log *log, struct logged_process *process)
{
    struct proc_status status;
    if (!proc_read_status(process->pid, &status))
        return;
    process->parent = process->parent ?: status.parent;
    if (!process->begin_ns) {
        process->begin_ns = status.start_ns - (clock_ns(CLOCK_BOOTTIME) - monotonic_ns());
        process->flags |= process->pid == log->collector->root ? 0 : PROCESS_TIMES_ARE_ROUGH;
    }
}

static struct logged_process *find_or_add(struct process_log *log, pid_t pid,
                                          const struct process *known)
{
    struct map_entry *entry = map_insert(&log->processes, (uint32_t)pid);
    if (entry->pointer)
        return entry->pointer;
    struct logged_process *process = entry->pointer = must_calloc(1, sizeof *process);
    process->pid = pid;
    if (known) {
        process->parent = known->parent;
        process->begin_ns = known->birth_ns;
    }
    int64_t attached_ns = founders_attached_ns(&log->collector->founders, pid);
    if (attached_ns) {
        process->flags = PROCESS_WAS_RUNNING;
        process->begin_ns = attached_ns;
        process->cpu_before_ns = known ? known->clock_before_ns : 0;
    }
    task_watch_take(log->watch, pid, &process->facts);
    if (!known || !known->birth_ns)
        read_from_proc(log, process);
    if (!process->facts.handle)
        process_facts_read_birth(&process->facts, pid);
    const struct logged_process *parent = map_pointer(&log->processes, (uint32_t)process->parent);
    process->begin_ns =
        GREATER(process->begin_ns,
                parent && parent != process ? parent->begin_ns + 1 : log->collector->start_ns);
    return process;
}

/* A fork has its parent's command line until it execs. */
static void learn_command(struct process_log *log, struct logged_process *process)
{
    struct process_facts *facts = &process->facts;
    if (facts->command && facts->command_ns < process->exec_ns)
        free(TAKE(facts->command));
    if (facts->command || process_facts_read_command(facts, process->pid))
        return;
    const struct logged_process *parent = map_pointer(&log->processes, (uint32_t)process->parent);
    if (!process->exec_ns && log->collector->hears_of_execs && parent && parent->facts.command &&
        parent->exec_ns < process->begin_ns)
        facts->command = copy_string(parent->facts.command);
}

static int64_t cpu_time_of(const struct process_log *log, const struct logged_process *logged,
                           const struct process *process)
{
    int64_t final_ns = logged->facts.final_cpu_ns;
    int64_t cpu_ns = GREATER(final_ns - logged->cpu_before_ns, logged->cpu_ns);
    if (!process)
        return cpu_ns;
    cpu_ns = GREATER(
        cpu_ns, GREATER(process->cpu_clock_ns - logged->cpu_before_ns, process->used.total_ns));
    if (final_ns || !process->has_exited)
        return cpu_ns;
    /* It was gone before its clock could be read. */
    int64_t ran_ns = process->ended_threads_ran_ns;
    map_each (entry, &process->thread_ledgers)
        ran_ns += ((const struct thread_ledger *)entry->pointer)->ran_ns;
    const struct sample_stream *cpu = log->collector->cpu;
    return GREATER(GREATER(cpu_ns, ran_ns), cpu ? process->ledger.sampled * cpu->period : 0);
}

static void write_record(const struct process_log *log, struct logged_process *process)
{
    struct collector *collector = log->collector;
    struct chunk *chunk = &collector->batch->chunk;
    const struct process_facts *facts = &process->facts;
    struct chunk_process record = {
        .pid = (uint32_t)process->pid,
        .inner_pid = (uint32_t)facts->inner_pid,
        .parent = process->parent == getpid() ? 0 : (uint32_t)process->parent,
        .begin_ns = process->begin_ns - collector->start_ns,
        .end_ns =
            GREATER(process->end_ns ?: monotonic_ns(), process->begin_ns) - collector->start_ns,
        .cpu_ns = process->cpu_ns,
        .flags = process->flags | (process->end_ns ? PROCESS_HAS_ENDED : 0) |
                 (process->end_ns && facts->has_status ? PROCESS_HAS_STATUS : 0),
        .status = facts->has_status ? (uint16_t)facts->status : 0};
    record.name = string_table_intern(&chunk->strings, process->name);
    record.command = string_table_intern(&chunk->strings, facts->command ?: "");
    vector_push(&chunk->processes, record);
    process->is_written = true;
}

static void note_name(struct logged_process *process, const char *name)
{
    process->is_written &= strcmp(process->name, name) == 0;
    strncpy(process->name, name, sizeof process->name - 1);
}

static void finish_process(struct process_log *log, struct logged_process *process,
                           const struct process *known, int64_t end_ns)
{
    process->flags |= end_ns || process->end_ns ? 0 : PROCESS_TIMES_ARE_ROUGH;
    process->end_ns = end_ns ?: process->end_ns ?: monotonic_ns();
    process_facts_read_status(&process->facts);
    if (!process->facts.has_status)
        process_facts_read_end(&process->facts, process->pid);
    process->cpu_ns = cpu_time_of(log, process, known);
    write_record(log, process);
    process->flags |= PROCESS_HAS_ENDED;
}

static void follow_known(struct process_log *log, struct process *known)
{
    struct logged_process *process = find_or_add(log, known->pid, known);
    process->round = log->round;
    if (process->flags & PROCESS_HAS_ENDED)
        return;
    task_watch_take(log->watch, known->pid, &process->facts);
    process->is_written &= process->exec_ns == known->exec_ns;
    process->exec_ns = known->exec_ns;
    note_name(process, process_thread_name(known, known->pid));
    learn_command(log, process);
    process->cpu_ns = cpu_time_of(log, process, known);
    if (known->has_exited)
        finish_process(log, process, known, known->last_exit_ns);
}

/* Nothing tells of an exec here but a new name, or that it is no longer a mere fork. */
static void read_listed(struct process_log *log, struct logged_process *process)
{
    pid_t pid = process->pid;
    int64_t clock_ns = proc_cpu_clock_ns(pid) - process->cpu_before_ns;
    if (process->flags & PROCESS_HAS_ENDED || (clock_ns == process->cpu_ns && *process->name))
        return;
    process->cpu_ns = GREATER(process->cpu_ns, clock_ns);
    struct proc_status status = {0};
    proc_read_status(pid, &status);
    AUTO_FREE char *name = proc_thread_name(pid, pid);
    if (name) {
        process->lacks_command |=
            strcmp(name, process->name) != 0 || (process->is_fork && !status.is_fork);
        process->is_fork = status.is_fork;
        note_name(process, name);
    }
    if (process->lacks_command && process_facts_read_command(&process->facts, pid))
        process->lacks_command = process->is_written = false;
    if (status.has_exited)
        finish_process(log, process, NULL, 0);
}

static void follow_listed(struct process_log *log, pid_t pid)
{
    struct logged_process *process =
        find_or_add(log, pid, process_table_find(&log->collector->processes, pid));
    process->round = log->round;
    read_listed(log, process);
}

/* One that was caught before its exec would else keep its parent's name until the next look. */
static void follow_the_unsettled(struct process_log *log, int64_t now_ns)
{
    map_each (entry, &log->processes) {
        struct logged_process *process = entry->pointer;
        if ((process->is_fork || process->lacks_command) && now_ns - process->begin_ns < YOUTH_NS)
            read_listed(log, process);
    }
}

static void forget_the_gone(struct process_log *log)
{
    AUTO_VECTOR u32_vector gone = {0};
    map_each (entry, &log->processes)
        if (((struct logged_process *)entry->pointer)->round != log->round)
            vector_push(&gone, (uint32_t)entry->key);
    vector_each (pid, &gone) {
        AUTO_FREE struct logged_process *process = map_pointer(&log->processes, *pid);
        if (!(process->flags & PROCESS_HAS_ENDED))
            finish_process(log, process, NULL, 0);
        task_watch_take(log->watch, process->pid, &process->facts); /* any that came late */
        process_facts_deinit(&process->facts);
        map_remove(&log->processes, *pid);
    }
}

static int lower_first(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static void look_in_proc(struct process_log *log)
{
    chore_begin(&log->look);
    AUTO_VECTOR u32_vector pids = {0};
    family_list(&log->family, &pids);
    log->round++;
    vector_sort(&pids, lower_first); /* parents mostly have the lower ids */
    vector_each (pid, &pids)
        follow_listed(log, (pid_t)*pid);
    forget_the_gone(log);
    chore_end(&log->look, look_pace);
}

static void tick(void *state, int64_t now_ns)
{
    struct process_log *log = state;
    if (log->collector->hears_of_execs)
        return;
    if (now_ns >= log->look.due_ns &&
        sleep_witness_asks_for_reading(log->collector->sleep_witness, &log->looked_ns))
        look_in_proc(log);
    else
        follow_the_unsettled(log, now_ns);
}

static void keep_up(void *state, bool is_last)
{
    struct process_log *log = state;
    if (log->collector->hears_of_execs) {
        log->round++;
        vector_each (known, &log->collector->processes.in_order)
            follow_known(log, *known);
        forget_the_gone(log);
    } else if (is_last) {
        look_in_proc(log);
    }
}

static void note_exit(void *state, pid_t pid)
{
    struct process_log *log = state;
    struct logged_process *process =
        find_or_add(log, pid, process_table_find(&log->collector->processes, pid));
    process_facts_read_end(&process->facts, pid);
    if (log->collector->hears_of_execs || process->flags & PROCESS_HAS_ENDED)
        return;
    AUTO_FREE char *name = proc_thread_name(pid, pid);
    note_name(process, name ?: "");
    finish_process(log, process, NULL, monotonic_ns());
}

/* A later record of a process replaces an earlier one, so one that runs on needs few. */
static void flush(void *state, bool is_last)
{
    struct process_log *log = state;
    map_each (entry, &log->processes) {
        struct logged_process *process = entry->pointer;
        if (*process->name && !(process->flags & PROCESS_HAS_ENDED) &&
            (is_last || log->collector->ends_piece || !process->is_written))
            write_record(log, process);
    }
}

static struct error *start(struct recorder *recorder, void **state)
{
    const struct record_options *options = recorder->options;
    if (!options->cpu_period_ns && !options->wait_period_ns && !options->metrics_period_ns)
        return NULL;
    struct process_log *log = *state = must_calloc(1, sizeof *log);
    struct collector *collector = log->collector = &recorder->collector;
    log->watch = &recorder->tasks;
    family_init(&log->family, &collector->founders, collector->start_ns);
    if (options->command) {
        struct logged_process *root = find_or_add(log, collector->root, NULL);
        root->begin_ns = recorder->released_ns;
        free(root->facts.command);
        root->facts.command = copy_string(recorder->command_line);
        root->facts.command_ns = monotonic_ns();
    }
    return NULL;
}

static void stop(void *state)
{
    AUTO_FREE struct process_log *log = state;
    map_each (entry, &log->processes) {
        process_facts_deinit(&((struct logged_process *)entry->pointer)->facts);
        free(entry->pointer);
    }
    map_deinit(&log->processes);
    family_deinit(&log->family);
}

const struct source_type process_log = {.start = start,
                                        .tick = tick,
                                        .upkeep = keep_up,
                                        .note_exit = note_exit,
                                        .flush = flush,
                                        .stop = stop};
