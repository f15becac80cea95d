#include "capture/ptrace/ptrace_source.h"

#include "base/scheduling.h"
#include "capture/inject/pause.h"
#include "capture/inject/stop_guard.h"

enum {
    /* Looking takes at most one part in so many of a processor. */
    LOOKING_TIME_SHARE = 20,
};

/* A thread that has a processor stops well within this. */
#define PROMPT_STOP_NS (30 * MICROSECOND)
#define LAST_STOPS_NS (100 * MILLISECOND)

struct error *ptrace_source_init(struct ptrace_source *source, struct collector *collector,
                                 int64_t interval_ns, bool leaves_to_timer)
{
    struct injected_library library = {0};
    struct error *error =
        tracee_try_on_child() ?: injected_library_init(&library, &collector->modules);
    if (error) {
        injected_library_deinit(&library);
        return error;
    }
    source->sampling = (struct ptrace_sampling){.collector = collector,
                                                .library = library,
                                                .leaves_to_timer = leaves_to_timer,
                                                .interval_ns = interval_ns};
    return NULL;
}

static void add_process(struct ptrace_source *source, pid_t pid)
{
    struct sampled_process *process = must_calloc(1, sizeof *process);
    process->runners.pid = pid;
    if (founders_attached_ns(&source->sampling.collector->founders, pid))
        runners_start_from_now(&process->runners);
    vector_push(&source->processes, process);
}

void ptrace_source_start(struct ptrace_source *source)
{
    const struct collector *collector = source->sampling.collector;
    /* Or the sampler would find a server only at the ends of its requests. */
    ask_for_prompt_wakeups();
    family_init(&source->family, &collector->founders, collector->start_ns);
    map_each (founder, &collector->founders.by_pid)
        add_process(source, (pid_t)founder->key);
}

static void list_processes(struct ptrace_source *source)
{
    chore_begin(&source->listing);
    AUTO_VECTOR u32_vector pids = {0};
    CLEANUP(map_deinit) struct map newcomers = {0};
    family_list(&source->family, &pids);
    vector_each (pid, &pids)
        map_insert(&newcomers, *pid);
    size_t kept = 0;
    vector_each (entry, &source->processes) {
        struct sampled_process *process = *entry;
        uint32_t pid = (uint32_t)process->runners.pid;
        if (map_find(&newcomers, pid) || process->tracee.stopping.count) {
            source->processes.items[kept++] = process;
            map_remove(&newcomers, pid);
        } else {
            sampled_process_deinit(process);
            free(process);
        }
    }
    source->processes.count = kept;
    map_each (entry, &newcomers)
        add_process(source, (pid_t)entry->key);
    chore_end(&source->listing, (struct chore_pace){.rarity = 300, .longest_rest_ns = SECOND});
}

bool ptrace_source_collect(struct ptrace_source *source)
{
    bool any_stopping = false;
    vector_each (process, &source->processes)
        any_stopping |= sampled_process_collect(*process, &source->sampling);
    if (!any_stopping)
        stop_guard_end_brief();
    return any_stopping;
}

static void look(struct ptrace_source *source)
{
    struct ptrace_sampling *sampling = &source->sampling;
    /* Asking whether a crowd of threads has run takes the kernel milliseconds. */
    if (sleep_witness_saw_all_asleep(sampling->collector->sleep_witness,
                                     sampling->woke_ns - SECOND)) {
        source->next_look_ns = sampling->woke_ns + sampling->interval_ns;
        return;
    }
    if (sampling->woke_ns >= source->listing.due_ns)
        list_processes(source);
    int64_t start_ns = monotonic_ns();
    vector_each (process, &source->processes)
        sampled_process_look(*process, sampling);
    int64_t now_ns = monotonic_ns();
    while (ptrace_source_collect(source) && monotonic_ns() < now_ns + PROMPT_STOP_NS)
        continue;
    /* At random, so as not to keep step with a program's own timers. */
    int64_t gap_ns = sampling->interval_ns / 2 +
                     (int64_t)(hash_u64((uint64_t)now_ns) % (uint64_t)sampling->interval_ns);
    int64_t rest_ns = LOOKING_TIME_SHARE * LESSER(now_ns - start_ns, 2 * MILLISECOND);
    source->next_look_ns = sampling->woke_ns + GREATER(gap_ns, rest_ns);
}

void ptrace_source_drain(struct ptrace_source *source)
{
    struct ptrace_sampling *sampling = &source->sampling;
    int64_t horizon_ns = sampling->collector->label_listener.horizon_ns ?: INT64_MAX;
    ptrace_source_collect(source);
    vector_each (process, &source->processes)
        sampled_process_deliver(*process, sampling, horizon_ns);
    if (sampling->woke_ns >= source->next_look_ns)
        look(source);
}

bool ptrace_source_is_tracing(const struct ptrace_source *source, pid_t tid)
{
    vector_each (process, &source->processes)
        if (tracee_is_stopping(&(*process)->tracee, tid))
            return true;
    return false;
}

void ptrace_source_keep_up(struct ptrace_source *source, bool is_last)
{
    vector_each (process, &source->processes)
        sampled_process_keep_up(*process, &source->sampling, is_last);
}

void ptrace_source_finish(struct ptrace_source *source)
{
    source->next_look_ns = INT64_MAX;
    for (int64_t start_ns = monotonic_ns(), waited_ns = 0;
         ptrace_source_collect(source) && waited_ns < LAST_STOPS_NS;
         waited_ns = monotonic_ns() - start_ns)
        tracee_back_off(waited_ns);
}

void ptrace_source_deinit(struct ptrace_source *source)
{
    if (!source->sampling.collector)
        return;
    ptrace_source_finish(source);
    vector_each (process, &source->processes) {
        sampled_process_deinit(*process);
        free(*process);
    }
    vector_free(&source->processes);
    family_deinit(&source->family);
    injected_library_deinit(&source->sampling.library);
}
