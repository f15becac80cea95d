#include "import/go/go_trace.h"

#include <dwell.h>
#include <inttypes.h>

#include "base/clock.h"
#include "import/go/heap.h"
#include "import/go/order.h"
#include "import/go/samples.h"
#include "recording/notices.h"

#define USUAL_CPU_PERIOD_NS (10 * MILLISECOND)
/* The tracer nudges a thread's times to keep them apart. A larger step back is the clock's. */
#define LARGEST_NUDGE_NS (20 * MICROSECOND)

enum {
    OLDEST_VERSION = 22,
    NEWEST_VERSION = 26, /* which Go 1.27 writes too */
    GAPS_FOR_PERIOD = 256,
    EVENTS_BETWEEN_CHECKS = 4096,
};

struct conversion_state {
    struct import_job *job;
    struct go_generation generation;
    struct go_order order;
    struct go_tables tables;
    struct go_events events;
    struct go_annotations annotations;
    struct go_samples samples;
    struct go_heap heap;
    int64_t start_ns;       /* on the trace's clock */
    struct chunk_info info; /* of the chunks in the making. Its end is the latest event's time */
    size_t next_sample;
    uint64_t event_count;
};

bool go_trace_starts(struct text bytes)
{
    return go_wire_version(bytes);
}

static struct traced_goroutine *create_goroutine(struct ordered_goroutine *ordered, int64_t time_ns)
{
    struct traced_goroutine *goroutine = ordered->own = must_malloc(sizeof *goroutine);
    *goroutine = (struct traced_goroutine){
        .id = ordered->id, .function = "", .creator = "", .since_ns = time_ns};
    return goroutine;
}

static void destroy_goroutine(struct ordered_goroutine *ordered)
{
    AUTO_FREE struct traced_goroutine *goroutine = TAKE(ordered->own);
    if (goroutine)
        vector_free(&goroutine->regions);
}

static void stop_at(struct traced_goroutine *goroutine, struct go_stack *stack)
{
    goroutine->stack = stack;
    if (!stack || goroutine->root.module || stack->frames.count == GO_MAX_FRAMES)
        return;
    goroutine->root = vector_last(&stack->frames);
    goroutine->function = stack->root;
    goroutine->batch_number = 0;
}

static const struct go_cause *cause_of_status(struct go_samples *samples, uint64_t status,
                                              const struct go_stack *stack)
{
    return status == GO_IS_RUNNABLE     ? go_cause_of_runqueue(samples)
           : status == GO_IS_IN_SYSCALL ? go_cause_of_syscall(samples, stack)
           : status == GO_IS_WAITING    ? go_cause_of_block(samples, TEXT(""), stack)
                                        : NULL;
}

/* The first generation tells of each goroutine before its first event, or else at its own end. */
static bool take_status(struct conversion_state *state, const struct ordered_event *event)
{
    struct go_stack *stack = NULL;
    if (event->raw.type == GO_STATUS_STACK &&
        !go_tables_stack(&state->tables, event->raw.arguments[3], &stack))
        return false;
    uint64_t status = event->subject->status;
    struct traced_goroutine *goroutine = event->subject->own;
    if (goroutine && (goroutine->stack || !goroutine->is_cut))
        return true;
    goroutine = goroutine ?: create_goroutine(event->subject, 0);
    stop_at(goroutine, stack);
    goroutine->wait = cause_of_status(&state->samples, status, stack);
    goroutine->is_cut = true;
    /* Nothing says for how long it has been running. */
    if (status == GO_IS_RUNNING) {
        goroutine->since_ns = state->info.end_ns;
        go_samples_change(&state->samples, goroutine, state->info.end_ns, NULL);
    }
    return true;
}

static bool take_creation(struct conversion_state *state, const struct ordered_event *event)
{
    struct traced_goroutine *goroutine = create_goroutine(event->subject, state->info.end_ns);
    struct traced_goroutine *creator = event->actor ? event->actor->own : NULL;
    struct go_stack *first = NULL, *creators = NULL;
    if (event->raw.type != GO_CREATE_SYSCALL &&
        (!go_tables_stack(&state->tables, event->raw.arguments[1], &first) ||
         !go_tables_stack(&state->tables, event->raw.arguments[2], &creators)))
        return false;
    stop_at(goroutine, first);
    goroutine->creator = creators ? creators->leaf : "";
    goroutine->wait = event->raw.type == GO_CREATE_BLOCKED
                          ? go_cause_of_block(&state->samples, TEXT("coroutine"), NULL)
                          : cause_of_status(&state->samples, event->subject->status, NULL);
    uint64_t creation = creator ? go_events_add(&state->events, creator, EVENT_THREAD_CREATE,
                                                TEXT(""), (struct trace_fields){.mark = true})
                                : 0;
    go_events_add(&state->events, goroutine, EVENT_THREAD_START, TEXT(""),
                  (struct trace_fields){.reference = creation});
    /* The runtime starts workers from whichever goroutine happens to need one. */
    if (creator && !starts_with(goroutine->function, "runtime."))
        go_annotations_inherit(&state->annotations, goroutine, creator);
    return true;
}

static void end_goroutine(struct conversion_state *state, struct ordered_goroutine *ordered)
{
    go_samples_change(&state->samples, ordered->own, state->info.end_ns, NULL);
    go_events_end(&state->events, ordered->own);
    destroy_goroutine(ordered);
}

static void run(struct conversion_state *state, struct traced_goroutine *goroutine)
{
    go_samples_change(&state->samples, goroutine, state->info.end_ns, NULL);
    if (goroutine->unblock)
        go_events_add(&state->events, goroutine, EVENT_FLOW_RECEIVE, TEXT(""),
                      (struct trace_fields){.reference = goroutine->unblock});
    goroutine->unblock = 0;
}

static void unblock(struct conversion_state *state, const struct ordered_event *event)
{
    struct traced_goroutine *goroutine = event->subject->own;
    go_samples_change(&state->samples, goroutine, state->info.end_ns,
                      go_cause_of_runqueue(&state->samples));
    /* The scheduler does it for timers and the network. */
    if (event->actor)
        goroutine->unblock = go_events_add(&state->events, event->actor->own, EVENT_FLOW_SEND,
                                           TEXT(""), (struct trace_fields){.mark = true});
}

static bool take_stop(struct conversion_state *state, const struct ordered_event *event)
{
    struct go_samples *samples = &state->samples;
    struct go_stack *stack;
    struct text reason = TEXT("");
    if (!go_tables_stack(&state->tables, event->raw.arguments[1], &stack) ||
        (event->raw.type == GO_BLOCK &&
         !go_tables_string(&state->tables, event->raw.arguments[0], &reason)))
        return false;
    stop_at(event->actor->own, stack);
    go_samples_change(samples, event->actor->own, state->info.end_ns,
                      event->raw.type == GO_BLOCK
                          ? go_cause_of_block(samples, reason, stack)
                          : cause_of_status(samples, event->actor->status, stack));
    return true;
}

static void switch_coroutine(struct conversion_state *state, const struct ordered_event *event)
{
    unblock(state, event);
    if (event->actor->status == GO_HAS_ENDED) {
        end_goroutine(state, event->actor);
    } else {
        struct traced_goroutine *goroutine = event->actor->own;
        go_samples_change(&state->samples, goroutine, state->info.end_ns,
                          go_cause_of_block(&state->samples, TEXT("coroutine"), NULL));
        goroutine->stack = NULL;
    }
    run(state, event->subject->own);
}

static bool take_collectors(struct conversion_state *state, const struct ordered_event *event)
{
    struct chunk *chunk = &state->samples.batch->chunk;
    int64_t time_ns = state->info.end_ns;
    uint64_t argument = event->raw.arguments[0];
    struct text reason;
    switch (event->raw.type) {
    case GO_STW_BEGIN:
        if (!go_tables_string(&state->tables, argument, &reason))
            return false;
        go_heap_stop_world(&state->heap, reason, time_ns);
        return true;
    case GO_STW_END:
        go_heap_start_world(&state->heap, chunk, time_ns);
        return true;
    case GO_GC_END:
        state->heap.has_marked = true;
        return true;
    case GO_HEAP_GOAL:
        state->heap.goal_bytes = argument;
        return true;
    case GO_HEAP_ALLOC:
        /* Goroutines that do nothing are not told of until the first generation ends. */
        go_heap_resize(&state->heap, chunk, time_ns, argument,
                       state->order.generation == state->order.first_generation
                           ? 0
                           : state->order.goroutines.count);
        return true;
    default:
        return true;
    }
}

/* The time that it has run so far belongs to what it was doing until now. */
static void close_run(struct conversion_state *state, struct traced_goroutine *goroutine)
{
    if (!goroutine->wait)
        go_samples_change(&state->samples, goroutine, state->info.end_ns, NULL);
}

static bool convert_event(struct conversion_state *state, const struct ordered_event *event)
{
    switch (event->raw.type) {
    case GO_STATUS:
    case GO_STATUS_STACK:
        return take_status(state, event);
    case GO_CREATE:
    case GO_CREATE_BLOCKED:
    case GO_CREATE_SYSCALL:
        return take_creation(state, event);
    case GO_DESTROY:
    case GO_DESTROY_SYSCALL:
        end_goroutine(state, event->actor);
        return true;
    case GO_START:
        run(state, event->subject->own);
        return true;
    case GO_SYSCALL_END:
        run(state, event->actor->own);
        return true;
    case GO_SYSCALL_END_BLOCKED:
        go_samples_change(&state->samples, event->actor->own, state->info.end_ns,
                          go_cause_of_runqueue(&state->samples));
        return true;
    case GO_STOP:
    case GO_BLOCK:
    case GO_SYSCALL_BEGIN:
        return take_stop(state, event);
    case GO_UNBLOCK:
        unblock(state, event);
        return true;
    case GO_SWITCH:
    case GO_SWITCH_DESTROY:
        switch_coroutine(state, event);
        return true;
    case GO_ASSIST_BEGIN:
    case GO_ASSIST_END:
        close_run(state, event->actor->own);
        return go_tables_stack(&state->tables,
                               event->raw.type == GO_ASSIST_BEGIN ? event->raw.arguments[0] : 0,
                               &((struct traced_goroutine *)event->actor->own)->assist);
    case GO_TASK_BEGIN ... GO_LOG:
        close_run(state, event->actor->own);
        return go_annotations_add(&state->annotations, &state->tables, event->actor->own,
                                  &event->raw);
    default:
        return take_collectors(state, event);
    }
}

/* Times rise strictly, as in Go's own reader, so that sorting by them keeps the order. */
static void advance_clock(struct conversion_state *state, int64_t stamped_ns)
{
    int64_t time_ns = stamped_ns - state->start_ns;
    state->info.end_ns = GREATER(time_ns, state->info.end_ns + 1);
    /* Events keep a time that is plainly wrong, for `dwell check` to find. */
    state->events.time_ns =
        state->info.end_ns - time_ns > LARGEST_NUDGE_NS ? time_ns : state->info.end_ns;
}

static void take_cpu_samples(struct conversion_state *state, int64_t before_ns)
{
    for (; state->next_sample < state->generation.samples.count; state->next_sample++) {
        const struct go_cpu_sample *sample = &state->generation.samples.items[state->next_sample];
        int64_t stamped_ns = go_ticks_ns(&state->generation, sample->ticks);
        if (stamped_ns >= before_ns)
            return;
        advance_clock(state, stamped_ns);
        const struct ordered_goroutine *ordered =
            map_pointer(&state->order.goroutines, sample->goroutine);
        struct go_stack *stack;
        go_tables_stack(&state->tables, sample->stack, &stack);
        go_samples_add_cpu(&state->samples, ordered ? ordered->own : NULL,
                           sample->thread > INT32_MAX ? 0 : (uint32_t)sample->thread,
                           state->info.end_ns, stack);
    }
}

static void flush(struct conversion_state *state)
{
    struct chunk *chunk = &state->samples.batch->chunk;
    go_events_flush(&state->events, state->info);
    chunk->info = state->info;
    chunk->info.producer = string_table_intern(&chunk->strings, "dwell " DWELL_VERSION);
    go_samples_flush(&state->samples, &state->job->packer);
    state->info.begin_ns = state->info.end_ns;
}

static bool is_full(const struct conversion_state *state)
{
    return go_samples_is_full(&state->samples) || go_events_is_full(&state->events);
}

static bool visit(void *context, const struct ordered_event *event)
{
    struct conversion_state *state = context;
    take_cpu_samples(state, event->stamped_ns);
    advance_clock(state, event->stamped_ns);
    state->events.thread = event->thread > INT32_MAX ? 0 : event->thread;
    if (++state->event_count % EVENTS_BETWEEN_CHECKS == 0 && is_full(state))
        flush(state);
    return convert_event(state, event);
}

static int earlier_sample_first(const void *left, const void *right)
{
    return COMPARE(((const struct go_cpu_sample *)left)->ticks,
                   ((const struct go_cpu_sample *)right)->ticks);
}

static struct error *convert_generation(struct conversion_state *state, struct go_wire *wire)
{
    TRY(go_wire_next(wire, &state->generation));
    TRY(go_tables_enter(&state->tables, &state->generation));
    vector_sort(&state->generation.samples, earlier_sample_first);
    state->next_sample = 0;
    TRY(go_order_run(&state->order, &state->generation, visit, state));
    take_cpu_samples(state, INT64_MAX);
    const struct input *input = state->job->input;
    input_forget(input, (size_t)((const char *)wire->rest.at - input->bytes.start));
    return state->events.streams.count < MAX_EVENT_STREAM / 2
               ? NULL
               : error_new("it has more goroutines than the limit of %d", MAX_EVENT_STREAM / 2);
}

static int compare_numbers(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

/*
 * Finds the start, and the period of the CPU samples, or 0 if there are none. A trace does not say
 * that, but each thread has its own timer, so one's samples are at least a period apart.
 */
static int64_t survey(struct conversion_state *state)
{
    const struct input *input = state->job->input;
    struct go_wire wire = go_wire_of(input->bytes);
    struct go_generation *generation = &state->generation;
    CLEANUP(map_deinit) struct map last_ticks = {0};
    AUTO_VECTOR i64_vector gaps = {0};
    int64_t wall_ns = 0, length_ns = 0;
    for (bool is_first = true; cursor_left(&wire.rest); is_first = false) {
        struct error *error = go_wire_next(&wire, generation);
        error_free(error);
        if (error)
            break;
        if (is_first)
            state->start_ns = go_ticks_ns(generation, generation->first_ticks);
        if (is_first && generation->wall_ns)
            wall_ns = generation->wall_ns -
                      (go_ticks_ns(generation, generation->wall_ticks) - state->start_ns);
        length_ns = go_ticks_ns(generation, generation->last_ticks) - state->start_ns;
        vector_each (sample, &generation->samples) {
            struct map_entry *last = map_insert(&last_ticks, sample->thread);
            if (last->number && last->number < sample->ticks && gaps.count < GAPS_FOR_PERIOD)
                vector_push(&gaps, go_ticks_ns(generation, sample->ticks - last->number));
            last->number = sample->ticks;
        }
        input_forget(input, (size_t)((const char *)wire.rest.at - input->bytes.start));
    }
    state->info.wall_start_ns =
        LESSER(GREATER(wall_ns ?: state->job->saved_ns - length_ns, 0), INT64_MAX / 2);
    vector_sort(&gaps, compare_numbers);
    int64_t median_ns = gaps.count > GAPS_FOR_PERIOD / 8 ? gaps.items[gaps.count / 2] : INT64_MAX;
    return !last_ticks.count                          ? 0
           : median_ns < USUAL_CPU_PERIOD_NS / 10 * 7 ? GREATER(median_ns, 1)
                                                      : USUAL_CPU_PERIOD_NS;
}

static void add_notice(struct conversion_state *state, uint32_t scope, char *text_to_free)
{
    struct chunk *chunk = &state->samples.batch->chunk;
    chunk_add_notice(chunk, text_to_free);
    map_insert(&chunk->notice_scopes, string_table_intern(&chunk->strings, text_to_free))->number =
        scope;
    free(text_to_free);
}

static void finish(struct conversion_state *state, const struct error *damage)
{
    map_each (entry, &state->order.goroutines) {
        struct traced_goroutine *goroutine = ((struct ordered_goroutine *)entry->pointer)->own;
        if (!goroutine)
            continue;
        goroutine->is_cut = true;
        go_samples_change(&state->samples, goroutine, state->info.end_ns, NULL);
        if (is_full(state))
            flush(state);
    }
    if (damage)
        add_notice(state, AFFECTS_EVERYTHING,
                   format_string("only the first %.3fs of the trace could be read: %s",
                                 (double)state->info.end_ns / SECOND, damage->message));
    if (!state->samples.has_cpu_samples)
        add_notice(state, AFFECTS_CPU,
                   copy_string("with no CPU samples in the trace, each goroutine's time goes to "
                               "its first function; trace while a CPU profile is being taken"));
    if (state->annotations.begun_unseen)
        add_notice(state, AFFECTS_EVENTS,
                   format_string("%" PRIu64 " task(s) or region(s) began before the trace, and are "
                                 "left out",
                                 state->annotations.begun_unseen));
    state->samples.batch->chunk.is_last = !damage;
    flush(state);
}

static void conversion_state_deinit(struct conversion_state *state)
{
    map_each (entry, &state->order.goroutines)
        destroy_goroutine(entry->pointer);
    go_order_deinit(&state->order);
    go_generation_deinit(&state->generation);
    go_events_deinit(&state->events);
    go_annotations_deinit(&state->annotations);
    go_samples_deinit(&state->samples);
    go_tables_deinit(&state->tables);
}

struct error *go_trace_convert(struct import_job *job)
{
    struct go_wire wire = go_wire_of(job->input->bytes);
    if (wire.version < OLDEST_VERSION || wire.version > NEWEST_VERSION)
        return error_new("it is an execution trace in the format of Go 1.%u, and dwell reads those "
                         "of Go 1.22 to 1.27",
                         wire.version);
    CLEANUP(conversion_state_deinit)
    struct conversion_state state = {.job = job,
                                     .events.packer =
                                         job->depth == IMPORT_EVERYTHING ? &job->packer : NULL,
                                     .annotations.events = &state.events};
    go_tables_init(&state.tables);
    go_samples_init(&state.samples, &state.annotations, survey(&state));
    state.samples.merges_ids = job->depth == IMPORT_STACKS;
    struct error *damage = NULL;
    do
        damage = convert_generation(&state, &wire);
    while (!damage && cursor_left(&wire.rest));
    if (damage && !state.event_count)
        return error_wrap(damage, "no part of this Go trace can be read");
    finish(&state, damage);
    error_free(damage);
    return NULL;
}
