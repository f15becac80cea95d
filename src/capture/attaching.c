#include "capture/attaching.h"

#include "base/chore.h"
#include "capture/inject/checks.h"
#include "capture/processes/preloading.h"
#include "capture/samplers.h"

/* A process that forks while its events are being opened has a child with none, which the next
 * round finds. */
enum {
    ATTACH_ROUNDS = 3,
    MOST_TASK_EVENTS = 256,
};

static const struct chore_pace cgroup_listing_pace = {
    .rarity = 200, .shortest_rest_ns = 20 * MILLISECOND, .longest_rest_ns = SECOND};

/* To restart a unit, systemd removes its cgroup and makes it again. */
#define CGROUP_PATIENCE_NS (3 * SECOND)

static void adopt(struct recorder *recorder, pid_t pid)
{
    struct collector *collector = &recorder->collector;
    collector->root = collector->root ?: pid;
    founders_add(&collector->founders, pid, monotonic_ns());
    struct process *process = collector_process(collector, pid);
    accounting_start_from_now(collector, process);
    if (recorder->perf.events.rings.count)
        collector_read_mappings(collector, pid, &process->kernel_view);
}

/* One that the user did not name, such as another user's child, must not stop the recording. */
static void explain_refusal(struct recorder *recorder, pid_t pid, struct error *refusal)
{
    AUTO_FREE char *name = refusal ? proc_thread_name(pid, pid) : NULL;
    AUTO_FREE char *notice =
        name ? format_string("the CPU time of %s has no stacks: %s", name, refusal->message) : NULL;
    if (notice)
        collector_notice_about(&recorder->collector, AFFECTS_CPU, notice);
    error_free(refusal);
}

static struct error *open_perf_events(struct recorder *recorder, const u32_vector *pids)
{
    const struct record_options *options = recorder->options;
    struct perf_events *events = &recorder->perf.events;
    TRY(perf_events_open_rings(events, perf_cpu_attributes(options->cpu_period_ns)));
    size_t refused = 0;
    vector_each (pid, pids) {
        struct error *refusal = perf_events_add_process(events, (pid_t)*pid);
        refused += refusal != NULL;
        if (refusal && (targets_name(&options->targets, (pid_t)*pid) || events->lacks_descriptors ||
                        refused == pids->count))
            return refusal;
        explain_refusal(recorder, (pid_t)*pid, refusal);
    }
    recorder->perf.converter.may_repeat = true;
    return NULL;
}

static struct error *attach_ptrace(struct recorder *recorder, const u32_vector *pids,
                                   const char *perf_refusal)
{
    vector_each (pid, pids) {
        if (pid > pids->items && !targets_name(&recorder->options->targets, (pid_t)*pid))
            continue;
        CLEANUP(tracee_deinit) struct tracee tracee;
        TRY(tracee_init(&tracee, (pid_t)*pid));
        TRY(check_seccomp(tracee.pid));
    }
    return samplers_use_ptrace(recorder, perf_refusal);
}

static struct error *choose_sampler(struct recorder *recorder, const u32_vector *pids)
{
    const struct record_options *options = recorder->options;
    if (options->sampler == SAMPLER_PTRACE)
        return attach_ptrace(recorder, pids, NULL);
    struct error *refusal = open_perf_events(recorder, pids);
    if (!refusal) {
        samplers_use_perf(recorder);
        return NULL;
    }
    perf_events_deinit(&recorder->perf.events);
    if (options->sampler != SAMPLER_AUTO || (pids->count && kill((pid_t)*pids->items, 0) != 0) ||
        (has_failed(attach_ptrace(recorder, pids, refusal->message)) &&
         !samplers_do_without(recorder, refusal->message)))
        return refusal;
    error_free(refusal);
    return NULL;
}

static void sample_and_adopt(struct recorder *recorder, pid_t pid)
{
    if (recorder->perf.events.rings.count)
        explain_refusal(recorder, pid, perf_events_add_process(&recorder->perf.events, pid));
    adopt(recorder, pid);
}

/* False if there were none. */
static bool adopt_those_missed(struct recorder *recorder)
{
    const struct founders *founders = &recorder->collector.founders;
    uint64_t before = founders->additions;
    AUTO_VECTOR u32_vector pids = {0};
    targets_list(&recorder->options->targets, &pids);
    vector_each (pid, &pids)
        if (!map_find(&founders->by_pid, *pid))
            sample_and_adopt(recorder, (pid_t)*pid);
    return founders->additions != before;
}

struct error *attach_to_targets(struct recorder *recorder)
{
    const struct record_options *options = recorder->options;
    const struct targets *targets = &options->targets;
    if (options->cpu_period_ns && options->sampler == SAMPLER_TIMER)
        return error_new("the timer sampler cannot attach to a running process; use "
                         "--sampler=perf or --sampler=ptrace, or start the program with "
                         "`dwell record -- COMMAND`");
    AUTO_VECTOR u32_vector pids = {0};
    targets_list(targets, &pids);
    if (!pids.count && !targets->cgroup)
        return error_new("process %u has ended, or is the kernel's", *targets->pids.items);
    struct error *refusal =
        options->cpu_period_ns || options->counted.count ? choose_sampler(recorder, &pids) : NULL;
    AUTO_FREE char *name = pids.count == 1 ? format_string("process %u", *pids.items)
                                           : format_string("%zu processes", pids.count);
    TRY(error_append(error_wrap(refusal, "cannot attach to %s", name),
                     "; or start the program with `dwell record -- COMMAND`"));
    vector_each (pid, &pids)
        adopt(recorder, (pid_t)*pid);
    for (int round = 1; round < ATTACH_ROUNDS && adopt_those_missed(recorder); round++)
        continue;
    accounting_note_strangers(&recorder->collector);
    if (!pids.count)
        recorder->listener->say("the cgroup is empty; waiting for processes to join it");
    return NULL;
}

void attach_switch_events(struct recorder *recorder)
{
    CLEANUP(family_deinit) struct family family;
    AUTO_VECTOR u32_vector pids = {0};
    family_init(&family, &recorder->collector.founders, recorder->collector.start_ns);
    family_list(&family, &pids);
    bool is_all_go = pids.count;
    for (size_t i = 0; is_all_go && i < pids.count; i++) {
        AUTO_FREE char *program = format_string("/proc/%u/exe", pids.items[i]);
        is_all_go = preloading_is_go(program);
    }
    wait_source_attach(&recorder->waits, &pids, !is_all_go);
}

void attach_task_watch(struct recorder *recorder)
{
    struct perf_events *events = &recorder->tasks.events;
    if (recorder->perf.events.descriptors.count > MOST_TASK_EVENTS)
        return;
    struct error *error = perf_events_open_rings(events, perf_task_attributes());
    vector_each (process, &recorder->collector.processes.in_order)
        error = error ?: perf_events_add_process(events, (*process)->pid);
    if (has_failed(error))
        perf_events_deinit(events);
    task_watch_start(&recorder->tasks);
}

struct joiners {
    struct recorder *recorder;
    struct family family;
    struct map listed; /* the cgroup's processes, last time */
    struct chore listing;
    int64_t existed_ns;
};

static struct error *start_joiners(struct recorder *recorder, void **state)
{
    if (!recorder->options->targets.cgroup)
        return NULL;
    struct joiners *joiners = *state = must_calloc(1, sizeof *joiners);
    *joiners = (struct joiners){.recorder = recorder, .existed_ns = monotonic_ns()};
    family_init(&joiners->family, &recorder->collector.founders, recorder->collector.start_ns);
    recorder->awaits_joiners = true;
    return NULL;
}

/* Most newcomers are children of recorded processes, and have been followed since their birth. */
static void adopt_newcomers(struct joiners *joiners, u32_vector *newcomers)
{
    struct recorder *recorder = joiners->recorder;
    struct collector *collector = &recorder->collector;
    AUTO_VECTOR u32_vector members = {0};
    CLEANUP(map_deinit) struct map is_member = {0};
    founders_forget_gone(&collector->founders);
    family_list(&joiners->family, &members);
    vector_each (pid, &members)
        map_insert(&is_member, *pid);
    targets_arrange(newcomers);
    vector_each (entry, newcomers) {
        pid_t pid = (pid_t)*entry;
        const struct process *known = process_table_find(&collector->processes, pid);
        if (collector->hears_of_execs ? !known || known->has_exited
                                      : !map_find(&is_member, *entry)) {
            sample_and_adopt(recorder, pid);
            wait_source_add_process(&recorder->waits, pid);
        } else if (!map_find(&is_member, *entry)) {
            founders_add(&collector->founders, pid, 0); /* its parent ended before it was seen */
        }
    }
}

static bool drain_joiners(void *state)
{
    struct joiners *joiners = state;
    struct recorder *recorder = joiners->recorder;
    int64_t now_ns = monotonic_ns();
    if (now_ns < joiners->listing.due_ns || recorder->session_has_ended)
        return false;
    chore_begin(&joiners->listing);
    AUTO_VECTOR u32_vector pids = {0};
    if (targets_list_cgroup(&recorder->options->targets, &pids))
        joiners->existed_ns = now_ns;
    recorder->awaits_joiners = now_ns - joiners->existed_ns < CGROUP_PATIENCE_NS;
    AUTO_VECTOR u32_vector newcomers = {0};
    CLEANUP(map_deinit) struct map earlier = joiners->listed;
    joiners->listed = (struct map){0};
    vector_each (pid, &pids) {
        map_insert(&joiners->listed, *pid);
        if (!map_find(&earlier, *pid))
            vector_push(&newcomers, *pid);
    }
    chore_end(&joiners->listing, cgroup_listing_pace);
    if (newcomers.count) {
        /* The news of every fork that the list shows is in perf's rings by now. */
        perf_source_drain(&recorder->perf, &recorder->collector);
        adopt_newcomers(joiners, &newcomers);
    }
    return false;
}

static void stop_joiners(void *state)
{
    AUTO_FREE struct joiners *joiners = state;
    family_deinit(&joiners->family);
    map_deinit(&joiners->listed);
}

const struct source_type cgroup_joiners = {
    .start = start_joiners, .drain = drain_joiners, .stop = stop_joiners};
