#include "capture/session/call_source.h"

#include <inttypes.h>
#include <signal.h>

#include "base/clock.h"
#include "capture/session/heap_notices.h"

/* What a process has asked. It waits for the reply, and the drain thread does not. */
struct planning_job {
    struct job job;
    struct call_source *source;
    struct address_space space; /* a copy, which keeps its modules open */
    struct module *module;      /* that the plan is wanted for, or NULL */
    bool injects;
    pid_t pid;
    uint64_t request; /* the order of its record */
    struct error *refusal;
};

static void record_unhooked(struct call_source *source)
{
    struct chunk *chunk = &source->collector->batch->chunk;
    const struct planner *planner = &source->planner;
    for (; source->unhooked_recorded < planner->unhooked.count; source->unhooked_recorded++) {
        const struct unhooked_function *function =
            &planner->unhooked.items[source->unhooked_recorded];
        struct chunk_unhooked entry = {.function =
                                           string_table_intern(&chunk->strings, function->name)};
        entry.module = string_table_intern(&chunk->strings, function->module);
        entry.reason = string_table_intern(&chunk->strings, function->reason);
        vector_push(&chunk->unhooked, entry);
    }
}

static void say_not_hooked(struct call_source *source, const struct module *module)
{
    if (!call_options_hook(source->planner.options))
        return;
    AUTO_FREE char *notice =
        format_string("%s could not be hooked, so its calls are missing", module->path);
    collector_notice_about(source->collector, AFFECTS_CALLS, notice);
}

/* Copies the planner's new results to where they can be read while it works on. */
static void take_results(struct call_source *source)
{
    const struct planner *planner = &source->planner;
    for (size_t i = source->plans.count; i < planner->plans_in_order.count; i++) {
        struct module_plan *plan = planner->plans_in_order.items[i];
        map_insert(&source->plans, (uintptr_t)plan->list.module)->pointer = plan;
        plan->list.module->thunks = plan->thunks;
        plan->thunks = (struct thunk_map){0};
        if (plan->heap_gap)
            heap_explain_gap(source->collector, plan->list.module->path, plan->heap_gap);
        if (!plan->list.file.elf)
            say_not_hooked(source, plan->list.module);
    }
    for (size_t i = source->sites.count; i < planner->sites.count; i++)
        vector_push(&source->sites, planner->sites.items[i]);
    source->has_roots = planner->hooked_roots;
    record_unhooked(source);
}

/* Where the plan is in the session's file, or 0 if there is no room. */
static uint64_t store(struct call_source *source, const struct module_plan *plan)
{
    struct map_entry *place = map_insert(&source->stored_plans, (uintptr_t)plan);
    if (!place->number)
        place->number = shared_pool_store(&source->session->pool, buffer_text(&plan->bytes));
    return place->number;
}

static void reply_with_plan(struct call_source *source, uint64_t request,
                            const struct module *module)
{
    const struct module_plan *plan = map_pointer(&source->plans, (uintptr_t)module);
    uint64_t offset = plan && plan->bytes.count ? store(source, plan) : 0;
    /* A library of data alone has no plan, and no calls to miss. */
    if (!offset && (plan ? !plan->is_injected : !module->readable))
        say_not_hooked(source, module);
    ring_reader_reply(source->session, request, offset, offset ? plan->bytes.count : 0);
}

static void make_plans(struct job *job)
{
    struct planning_job *planning = (struct planning_job *)job;
    int64_t start_ns = monotonic_ns();
    planner_plan(&planning->source->planner, &planning->space, planning->injects);
    planning->source->planning_ns += monotonic_ns() - start_ns;
}

static void deliver_plans(struct job *job)
{
    AUTO_FREE struct planning_job *planning = (struct planning_job *)job;
    struct call_source *source = planning->source;
    take_results(source);
    if (planning->module && session_is_live(source->session->session))
        reply_with_plan(source, planning->request, planning->module);
    else if (planning->module)
        collector_notice_about(source->collector, AFFECTS_CALLS,
                               "the recording ended while a process waited for its hooks");
    module_release(planning->module);
    address_space_deinit(&planning->space);
}

static void start_planning(struct call_source *source, const struct address_space *space,
                           struct module *module, uint64_t request)
{
    struct planning_job *planning = must_malloc(sizeof *planning);
    *planning = (struct planning_job){.job = {.work = make_plans, .conclude = deliver_plans},
                                      .source = source,
                                      .module = module_retain(module),
                                      .injects = !module,
                                      .request = request};
    address_space_copy(&planning->space, space);
    worker_submit(&source->worker, &planning->job);
}

void call_source_plan_injection(struct call_source *source, const struct address_space *space)
{
    if (!call_source_has_planned(source, space, true))
        start_planning(source, space, NULL, 0);
}

void call_source_await_plans(struct call_source *source, void (*meanwhile)(void *context),
                             void *context)
{
    while (meanwhile && !worker_is_idle(&source->worker)) {
        meanwhile(context);
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
        worker_poll(&source->worker);
    }
    worker_finish(&source->worker);
}

bool call_source_has_planned(const struct call_source *source, const struct address_space *space,
                             bool injects)
{
    vector_each (region, &space->regions)
        if (planner_takes(space, region->module, injects) &&
            !call_source_find_plan(source, region->module))
            return false;
    return true;
}

const struct module_plan *call_source_find_plan(const struct call_source *source,
                                                const struct module *module)
{
    return map_pointer(&source->plans, (uintptr_t)module);
}

void call_source_plan(struct call_source *source, const struct ring_record *request,
                      struct process *process, struct module *module)
{
    if (call_source_has_planned(source, &process->loader_view, false) ||
        (!call_options_hook(source->planner.options) && call_source_find_plan(source, module)))
        reply_with_plan(source, request->header.order, module);
    else
        start_planning(source, &process->loader_view, module, request->header.order);
}

static void find_why_no_root(struct job *job)
{
    struct planning_job *planning = (struct planning_job *)job;
    struct planner *planner = &planning->source->planner;
    if (!planner->hooked_roots && !planner_may_find_more(planner))
        planning->refusal = planner_explain_no_root(planner);
}

static void start_or_refuse(struct job *job)
{
    AUTO_FREE struct planning_job *planning = (struct planning_job *)job;
    struct call_source *source = planning->source;
    const struct process *process =
        process_table_find(&source->collector->processes, planning->pid);
    source->refusal = planning->refusal;
    /* Once it has been collected, its pid may be another's. */
    if (source->refusal && process && !process->is_gone &&
        session_is_live(source->session->session))
        kill(planning->pid, SIGKILL);
    ring_reader_reply(source->session, planning->request, 0, 0);
}

void call_source_ready(struct call_source *source, const struct ring_record *request)
{
    bool may_refuse = !source->has_started && request->pid == source->collector->root &&
                      !source->has_roots && call_options_need_match(source->planner.options);
    source->has_started = true;
    if (!may_refuse) {
        ring_reader_reply(source->session, request->header.order, 0, 0);
        return;
    }
    struct planning_job *planning = must_malloc(sizeof *planning);
    *planning =
        (struct planning_job){.job = {.work = find_why_no_root, .conclude = start_or_refuse},
                              .source = source,
                              .pid = request->pid,
                              .request = request->header.order};
    worker_submit(&source->worker, &planning->job);
}

void call_source_add_callers(struct call_source *source, const struct ring_record *record,
                             struct process *process, const struct snapshot *snapshot)
{
    const struct injected_process *injection =
        record->image & IMAGE_IS_INJECTED
            ? collector_find_injection(source->collector, process->pid, &process->kernel_view)
            : NULL;
    root_callers_add(&source->callers, record->header.order,
                     injection ? &injection->space : &process->loader_view, snapshot,
                     (size_t)source->planner.options->callers);
}

const struct hooked_site *call_source_site(const struct call_source *source, uint32_t id)
{
    return id && id <= source->sites.count ? &source->sites.items[id - 1] : NULL;
}

struct error *call_source_conclude(struct call_source *source)
{
    if (!source->session)
        return NULL;
    worker_finish(&source->worker);
    bool follows_calls = call_options_hook(source->planner.options);
    uint64_t missed = source->session->session->calls.missed_patches;
    AUTO_FREE char *notice = format_string(
        "%" PRIu64 " hooks could not be put in place, so %s: the "
        "code may not be changed, or a debugger has changed it",
        missed,
        follows_calls ? "their calls are missing" : "heap figures may be too low or too high");
    if (missed)
        collector_notice_about(source->collector, AFFECTS_CALLS | AFFECTS_HEAP, notice);
    AUTO_FREE char *skipped = format_string(
        "%" PRIu64 " times a goroutine's stack had no room for a hook, so calls may be missing",
        (uint64_t)source->session->session->calls.skipped_probes);
    if (source->session->session->calls.skipped_probes)
        collector_notice_about(source->collector, AFFECTS_CALLS, skipped);
    if (source->refusal)
        return TAKE(source->refusal);
    /* The function may be in a program that could not load the library, which a warning names. */
    if (source->collector->has_named_refusal || !follows_calls)
        return NULL;
    if (!source->has_started && !source->plans.count)
        return error_new("the program did not load dwell's library, so no calls were followed");
    return source->planner.hooked_roots || !call_options_need_match(source->planner.options)
               ? NULL
               : planner_explain_no_root(&source->planner);
}

void call_source_deinit(struct call_source *source)
{
    worker_finish(&source->worker);
    map_deinit(&source->plans);
    map_deinit(&source->stored_plans);
    vector_free(&source->sites);
    root_callers_deinit(&source->callers);
    error_free(source->refusal);
    planner_deinit(&source->planner);
}
