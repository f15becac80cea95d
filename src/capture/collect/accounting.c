#include "capture/collect/accounting.h"

#include <sys/wait.h>

#include "base/clock.h"
#include "capture/processes/proc_files.h"

/* The two measures use different clocks. A smaller difference than this says nothing. */
#define NOISE_FLOOR_NS (20 * MILLISECOND)
enum {
    NOISE_PERIODS = 2,
    NOISE_PERCENT = 2,
    CROWD_OF_PROCESSES = 8,
};

void accounting_start_from_now(const struct collector *collector, struct process *process)
{
    struct proc_status status;
    if (!proc_read_status(process->pid, &status))
        return;
    process->before_recording = status.own;
    process->clock_before_ns = proc_cpu_clock_ns(process->pid);
    process->children_before_recording = status.children;
    process->has_outside_parent = !process_table_find(&collector->processes, status.parent);
}

void accounting_note_strangers(struct collector *collector)
{
    AUTO_VECTOR u32_vector all = {0};
    proc_list_processes(&all);
    vector_each (pid, &all) {
        struct proc_status status;
        if (process_table_find(&collector->processes, (pid_t)*pid) ||
            !proc_read_status((pid_t)*pid, &status))
            continue;
        struct process *parent = process_table_find(&collector->processes, status.parent);
        if (parent)
            parent->has_outside_children = true;
    }
}

static int64_t timeval_ns(struct timeval time)
{
    return time.tv_sec * SECOND + time.tv_usec * MICROSECOND;
}

static struct cpu_times since(struct cpu_times now, struct cpu_times before)
{
    return (struct cpu_times){now.total_ns - before.total_ns, now.kernel_ns - before.kernel_ns};
}

bool accounting_collect(struct accounting *accounting, struct collector *collector, pid_t pid,
                        int *wait_status)
{
    /* wait4 gives one sum for a process and its children. Until then, /proc has them apart. */
    struct proc_status status = {0};
    bool is_root = pid == collector->root;
    bool had_children = is_root && proc_read_status(pid, &status) && status.children.total_ns;
    struct rusage usage;
    if (wait4(pid, wait_status, WNOHANG, &usage) != pid)
        return false;
    struct cpu_times used = {.total_ns = timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime),
                             .kernel_ns = timeval_ns(usage.ru_stime)};
    if (is_root) {
        struct process *root = collector_process(collector, pid);
        struct cpu_times own = had_children ? status.own : used;
        root->used = since(own, root->before_recording);
        used = since(used, own);
    }
    accounting->collected.total_ns += GREATER(used.total_ns, 0);
    accounting->collected.kernel_ns += GREATER(used.kernel_ns, 0);
    return true;
}

void accounting_open_stream(struct collector *collector, const char *sampler, int64_t period_ns)
{
    collector->cpu = collector_open_stream(
        collector,
        (struct sample_stream){.type = CPU_SAMPLE_TYPE, .period = period_ns, .sampler = sampler});
}

void accounting_add_sample(struct collector *collector, const struct taken_sample *sample)
{
    /* A program can write anything in its rings. */
    if (!collector->cpu)
        return;
    sample->process->ledger.sampled += (int64_t)sample->weight;
    collector_add_sample(collector, collector->cpu, sample);
}

int64_t accounting_claim_since_last_sample(const struct collector *collector,
                                           struct process *process, pid_t tid, int64_t periods)
{
    if (!collector->cpu)
        return periods;
    struct thread_ledger *ledger = process_thread_ledger(process, tid);
    periods -= LESSER(periods, ledger->advance);
    ledger->advance = 0;
    /* A sample that stands for more than a tick may cover a gap that went to no thread. */
    int64_t late = periods - LONGEST_TICK_NS / collector->cpu->period - 1;
    int64_t claimed = LESSER(GREATER(late, 0), process->ledger.unshared);
    process->ledger.unshared -= claimed;
    return periods - claimed;
}

static int64_t periods_lacking(const struct thread_ledger *ledger, int64_t period)
{
    return GREATER((ledger->ran_ns + period / 2) / period - ledger->periods, 0);
}

/* Gives each thread its part of a process's gap, and returns what is left. */
static int64_t share_among_threads(struct collector *collector, struct process *process,
                                   enum marker marker, int64_t periods)
{
    int64_t period = collector->cpu->period;
    int64_t lacking = 0;
    map_each (entry, &process->thread_ledgers)
        lacking += periods_lacking(entry->pointer, period);
    map_each (entry, &process->thread_ledgers) {
        struct thread_ledger *ledger = entry->pointer;
        int64_t own = periods_lacking(ledger, period);
        int64_t share = own && periods < lacking ? (own * periods + lacking / 2) / lacking : own;
        lacking -= own;
        if (!share)
            continue;
        struct thread_identity thread = process_identify(process, 0);
        thread.tid = (pid_t)entry->key;
        thread.name = ledger->name;
        collector_add_stackless(collector, collector->cpu, thread, marker, (uint64_t)share);
        ledger->periods += share;
        ledger->advance += share;
        periods -= share;
    }
    return periods;
}

static void forget_ended_threads(struct process *process)
{
    AUTO_VECTOR u32_vector ended = {0};
    map_each (entry, &process->thread_ledgers) {
        const struct thread_ledger *ledger = entry->pointer;
        if (ledger->has_ended || !ledger->ran_ns)
            vector_push(&ended, (uint32_t)entry->key);
        process->ended_threads_ran_ns += ledger->has_ended ? ledger->ran_ns : 0;
    }
    vector_each (tid, &ended) {
        free(map_pointer(&process->thread_ledgers, *tid));
        map_remove(&process->thread_ledgers, *tid);
    }
}

static void add_gap(struct collector *collector, struct process *process, enum marker marker,
                    int64_t periods)
{
    struct capture_totals *totals = &collector->totals;
    if (periods <= 0)
        return;
    periods = LESSER(periods, UINT32_MAX);
    int64_t rest =
        marker == MARKER_LOST ? periods : share_among_threads(collector, process, marker, periods);
    if (rest)
        collector_add_stackless(collector, collector->cpu, process_identify(process, 0), marker,
                                (uint64_t)rest);
    if (marker == MARKER_UNSAMPLED)
        process->ledger.unshared += rest;
    if (marker == MARKER_LOST)
        totals->lost += periods;
    else if (marker == MARKER_KERNEL)
        totals->kernel_unsampled += periods;
    else
        totals->unsampled += periods;
}

/* The news of a fork may be among what was lost, so /proc is asked too. */
static bool root_is_alone(const struct collector *collector, const struct process *root)
{
    struct proc_status status;
    AUTO_VECTOR u32_vector children = {0};
    proc_list_children(root->pid, &children);
    return collector->totals.processes == 1 && !children.count &&
           (!proc_read_status(root->pid, &status) ||
            status.children.total_ns == root->children_before_recording.total_ns);
}

void accounting_add_lost(struct collector *collector, int64_t periods)
{
    if (periods <= 0 || !collector->cpu || !collector->root)
        return;
    /* A sampler may tell of a loss when the gap has been filled already. */
    struct capture_totals *totals = &collector->totals;
    int64_t known = LESSER(periods, totals->unsampled - totals->found_lost);
    totals->found_lost += known;
    periods -= known;
    struct process *root = collector_process(collector, collector->root);
    AUTO_FREE char *name =
        format_string("%s or %s", process_thread_name(root, root->pid),
                      collector->founders.additions > 1 ? "another process" : "its children");
    struct process family = {.group_name = name};
    add_gap(collector, root_is_alone(collector, root) ? root : &family, MARKER_LOST, periods);
}

void accounting_allow_lost(struct collector *collector, int64_t periods)
{
    collector->totals.lost_at_most += periods;
}

static void read_process(struct process *process)
{
    /* With thousands of threads, the clock is much quicker to read than the status. */
    int64_t clock_before_ns = process->cpu_clock_ns;
    process->cpu_clock_ns = proc_cpu_clock_ns(process->pid);
    if (clock_before_ns && process->cpu_clock_ns == clock_before_ns && !process->is_exiting)
        return;
    struct proc_status status;
    process->is_gone = !proc_read_status(process->pid, &status);
    process->has_exited = process->is_gone || status.has_exited;
    process->is_exiting = process->is_gone || status.is_exiting;
    if (process->is_gone)
        return;
    process->used = since(status.own, process->before_recording);
    if (!process->has_outside_children)
        process->children_used = since(status.children, process->children_before_recording);
}

static void add_times(struct cpu_times *sum, struct cpu_times more)
{
    sum->total_ns += more.total_ns;
    sum->kernel_ns += more.kernel_ns;
}

/*
 * Its parent has collected it, and has got the time of its whole life. What it used before the
 * recording is taken off that. If the parent is not recorded, what we last read has to do.
 */
static void note_gone(struct accounting *accounting, const struct process *process)
{
    if (process->has_outside_parent) {
        add_times(&accounting->correction, process->used);
        add_times(&accounting->correction, process->children_used);
    } else {
        accounting->correction = since(since(accounting->correction, process->before_recording),
                                       process->children_before_recording);
    }
}

void accounting_read(struct accounting *accounting, struct collector *collector)
{
    bool may_have_run =
        sleep_witness_asks_for_reading(collector->sleep_witness, &accounting->read_ns);
    accounting->ended = accounting->collected;
    /* Parents come first, so a child that ends meanwhile is missed for now, never counted twice. */
    vector_each (process, &collector->processes.in_order) {
        if (may_have_run)
            read_process(*process);
        if (!(*process)->is_gone)
            add_times(&accounting->ended, (*process)->children_used);
        else if ((*process)->pid != collector->root)
            note_gone(accounting, *process);
    }
    add_times(&accounting->ended, accounting->correction);
}

static void settle(struct accounting *accounting, struct collector *collector,
                   struct process *process, struct cpu_times used, struct cpu_ledger *ledger)
{
    int64_t period = collector->cpu->period;
    int64_t total = used.total_ns / period;
    int64_t missing = total - ledger->sampled - ledger->unsampled - ledger->owed;
    int64_t kernel = accounting->kernel_is_sampled ? 0 : used.kernel_ns / period;
    int64_t lost = LESSER(collector->totals.lost_at_most - accounting->allowance_spent,
                          missing - GREATER(kernel, ledger->kernel) -
                              (collector->totals.lost - accounting->lost));
    add_gap(collector, process, MARKER_LOST, lost);
    accounting->allowance_spent += GREATER(lost, 0);
    /* Samples that were lost are in the recording already, and explain that much of a gap. */
    int64_t explained = LESSER(collector->totals.lost - accounting->lost, missing - ledger->kernel);
    if (explained > 0) {
        accounting->lost += explained;
        ledger->sampled += explained;
        missing -= explained;
    }
    if (!accounting->kernel_is_sampled) {
        /* The kernel splits its total by sampling too, and far more coarsely than we do. */
        kernel = missing <= kernel + kernel / 4 ? missing : kernel;
        add_gap(collector, process, MARKER_KERNEL, kernel - ledger->kernel);
        ledger->kernel = GREATER(ledger->kernel, kernel);
    }
    missing -= ledger->kernel;
    if (missing > NOISE_FLOOR_NS / period + NOISE_PERIODS + total * NOISE_PERCENT / 100 ||
        (ledger->unsampled && missing > 0 && process->has_exited)) {
        add_gap(collector, process, MARKER_UNSAMPLED, missing);
        ledger->unsampled += missing;
    }
}

void accounting_settle(struct accounting *accounting, struct collector *collector)
{
    if (!collector->root)
        return;
    struct cpu_ledger *ended = &accounting->ended_ledger;
    struct process *root = collector_process(collector, collector->root);
    root->is_gone = false; /* it keeps its own ledger to the end */
    vector_each (entry, &collector->processes.in_order) {
        struct process *process = *entry;
        if (!process->is_gone) {
            if (collector->cpu)
                settle(accounting, collector, process, process->used, &process->ledger);
            forget_ended_threads(process);
            continue;
        }
        ended->sampled += process->ledger.sampled;
        ended->kernel += process->ledger.kernel;
        ended->unsampled += process->ledger.unsampled;
        process->ledger = (struct cpu_ledger){0};
    }
    AUTO_FREE char *name = format_string(
        collector->founders.additions > 1 ? "ended processes beside %s" : "children of %s",
        process_thread_name(root, root->pid));
    struct process children = {.group_name = name, .has_exited = root->has_exited};
    if (collector->cpu)
        settle(accounting, collector, &children, accounting->ended, ended);
    /* A loss that came after this round's reading of the clocks shows in the next, and no later. */
    accounting->allowance_spent =
        GREATER(accounting->allowance_spent, accounting->allowance_before);
    accounting->allowance_before = collector->totals.lost_at_most;
    process_table_remove_gone(&collector->processes);
}

void accounting_settle_crowd(struct collector *collector)
{
    size_t count = collector->processes.in_order.count;
    if (!collector->cpu || count < CROWD_OF_PROCESSES)
        return;
    int64_t period = collector->cpu->period;
    int64_t used_ns = 0, recorded = collector->totals.lost;
    vector_each (entry, &collector->processes.in_order) {
        const struct process *process = *entry;
        used_ns += GREATER(process->cpu_clock_ns - process->clock_before_ns, 0);
        recorded += process->ledger.sampled + process->ledger.kernel + process->ledger.unsampled;
    }
    int64_t missing = used_ns / period - recorded;
    AUTO_FREE char *name = format_string("%zu processes that each ran little", count);
    if (missing > NOISE_FLOOR_NS / period + NOISE_PERIODS + used_ns / period * NOISE_PERCENT / 100)
        add_gap(collector, &(struct process){.group_name = name}, MARKER_UNSAMPLED, missing);
}
