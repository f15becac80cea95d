#include "capture/waits/wait_log.h"

#include "base/clock.h"

enum {
    /* A pool of this many periods would have been seen, if it could be. */
    LARGEST_KEPT_POOL = 8,
    /* A wait that was sure to be seen still claims this part of its length. */
    LEAST_CLAIM_SHARE = 64,
};

/* A shorter stay on a run queue has no sample of its own, until several have come to this much. */
#define NOTABLE_DELAY_NS (50 * MICROSECOND)
#define NOTABLE_DELAYS_NS (500 * MICROSECOND)

static struct chunk_sample *sample_at(const struct wait_log *log, uint32_t index)
{
    return batch_sample_at(log->collector->batch,
                           (struct sample_place){.stream = log->stream->index, .index = index});
}

static uint32_t add_thread(const struct wait_log *log, const struct followed_thread *thread)
{
    const struct readable_process *process = &thread->process->readable;
    return batch_add_identity(log->collector->batch,
                              (struct thread_identity){.pid = process->pid,
                                                       .tid = thread_id(thread),
                                                       .name = thread->name,
                                                       .process_name = thread->process->name,
                                                       .executable = readable_process_executable(
                                                           process, log->collector)});
}

struct new_sample {
    struct wait_period period;
    enum wait_kind kind;
    const struct wait_site *site; /* or NULL */
    uint32_t stack;
    uint32_t goroutine_tags;
    int64_t label_ns; /* 0: it gets no spans */
};

static struct sample_place append(struct wait_log *log, uint32_t thread, struct new_sample sample)
{
    struct collector *collector = log->collector;
    log->tags = log->tags ?: wait_tags_attach(collector->batch, log->stream->index, &log->totals);
    struct chunk_samples *sampled = &collector->batch->chunk.sampled.items[log->stream->index];
    vector_push(&sampled->samples, {.time_ns = sample.period.end_ns - collector->start_ns,
                                    .weight = (uint64_t)sample.period.weight_ns,
                                    .thread = thread,
                                    .stack = sample.stack,
                                    .tags = wait_tags_draft(log->tags, sample.kind, sample.site,
                                                            sample.stack, sample.goroutine_tags),
                                    .length_ns = sample.period.length_ns});
    struct sample_place place = {log->stream->index, (uint32_t)sampled->samples.count - 1};
    batch_note_goroutine_sample(collector->batch, place, sample.goroutine_tags);
    return place;
}

static uint32_t add_sample(struct wait_log *log, const struct followed_thread *thread,
                           struct new_sample sample)
{
    struct sample_place place = append(log, add_thread(log, thread), sample);
    if (sample.label_ns)
        collector_await_label(
            log->collector, thread->process->readable.pid, thread_id(thread),
            (struct unlabelled_sample){.place = place, .time_ns = sample.label_ns});
    return place.index;
}

void wait_log_add_goroutine(struct wait_log *log, struct thread_identity process,
                            struct wait_period period, const struct wait_site *site, uint32_t stack,
                            uint32_t goroutine_tags)
{
    append(log, batch_add_identity(log->collector->batch, process),
           (struct new_sample){.period = period,
                               .kind = site->cause.kind,
                               .site = site,
                               .stack = stack,
                               .goroutine_tags = goroutine_tags});
}

/* A period without a length is a sum of many, which no one span had. */
static int64_t label_time_of(struct wait_period period)
{
    return period.length_ns ? period.end_ns - 1 : 0;
}

static bool has_sample(const struct wait_log *log, const struct followed_thread *thread)
{
    return thread->wait.site && thread->wait.batch == log->collector->batch_number + 1;
}

void wait_log_accept(struct wait_log *log, struct followed_thread *thread, int64_t begin_ns)
{
    struct sighting *sighting = &thread->sighting;
    struct open_wait *wait = &thread->wait;
    bool was_lock_waiter = wait->site && wait->site->cause.may_have_holder;
    if (wait->site) {
        wait_log_open(log, thread, sighting->begin_ns);
        wait_log_book(log, thread, GREATER(sighting->begin_ns, wait->booked_ns));
        wait_site_destroy(wait->site);
    } else {
        wait->begin_ns = wait->booked_ns = begin_ns;
    }
    wait->site = TAKE(sighting->site);
    wait->counts = sighting->counts;
    wait->known_ns = wait->holder_read_ns = sighting->end_ns;
    wait->batch = 0;
    if (wait->site->cause.may_have_holder && !was_lock_waiter)
        vector_push(&log->lock_waiters, (uint32_t)thread_id(thread));
}

/* Most threads of a large pool have the same one. */
static uint32_t add_user_stack(struct wait_log *log, const struct wait_site *site)
{
    struct map_entry *known = site->stack_hash ? map_insert(&log->stacks, site->stack_hash) : NULL;
    if (known && known->number)
        return (uint32_t)known->number;
    uint32_t stack = batch_add_stack(log->collector->batch, &site->frames, 0, site->truncation);
    if (known)
        known->number = stack;
    return stack;
}

static uint32_t add_stack(struct wait_log *log, const struct wait_site *site)
{
    struct batch *batch = log->collector->batch;
    uint32_t stack = add_user_stack(log, site);
    return site->kernel_frames.count
               ? batch_add_callees(batch,
                                   batch_add_frame(batch, stack, marker_frame(MARKER_KERNEL)),
                                   &site->kernel_frames)
               : stack;
}

static uint32_t without_kernel(const struct wait_log *log, uint32_t stack)
{
    const struct batch *batch = log->collector->batch;
    const struct module *kernel = log->collector->kernel;
    bool had_any = false;
    for (; kernel && stack; had_any = true) {
        const struct chunk_stack *leaf = &batch->chunk.stacks.items[stack - 1];
        if (stack_index_module_of(&batch->stacks,
                                  &batch->chunk.locations.items[leaf->location - 1]) != kernel)
            return had_any ? leaf->caller : stack; /* the marker goes too */
        stack = leaf->caller;
    }
    return stack;
}

void wait_log_open(struct wait_log *log, struct followed_thread *thread, int64_t label_ns)
{
    struct open_wait *wait = &thread->wait;
    if (!wait->site || has_sample(log, thread))
        return;
    uint32_t stack = add_stack(log, wait->site);
    wait->sample =
        add_sample(log, thread,
                   (struct new_sample){.period.end_ns = wait->booked_ns,
                                       .kind = wait->site->cause.kind,
                                       .site = wait->site,
                                       .stack = stack,
                                       .goroutine_tags = batch_add_goroutine_tags(
                                           log->collector->batch, &wait->site->goroutine),
                                       .label_ns = label_ns});
    wait->batch = log->collector->batch_number + 1;
}

void wait_log_book(struct wait_log *log, struct followed_thread *thread, int64_t until_ns)
{
    if (!has_sample(log, thread))
        return;
    struct chunk_sample *sample = sample_at(log, thread->wait.sample);
    int64_t more_ns = GREATER(until_ns - thread->wait.booked_ns, -sample->length_ns);
    sample->time_ns += more_ns;
    sample->length_ns += more_ns;
    sample->weight += (uint64_t)more_ns;
    thread->wait.booked_ns += more_ns;
}

void wait_log_add_weight(struct wait_log *log, const struct followed_thread *thread,
                         int64_t weight_ns)
{
    sample_at(log, thread->wait.sample)->weight += (uint64_t)weight_ns;
}

/* LENGTH_CLASSES for one that is too long for any. */
static uint32_t class_of(int64_t length_ns)
{
    uint64_t units = (uint64_t)GREATER(length_ns, 0) >> SHORTEST_CLASS_SHIFT;
    return units ? LESSER(64 - (uint32_t)__builtin_clzll(units), LENGTH_CLASSES) : 0;
}

/* A wait of length L is seen once in gap / L times, and so stands for gap - L more. */
void wait_log_claim(struct followed_thread *thread, int64_t gap_ns)
{
    int64_t length_ns = thread->wait.booked_ns - thread->wait.begin_ns;
    if (class_of(length_ns) < LENGTH_CLASSES)
        vector_push(&thread->claims,
                    {.sample = thread->wait.sample,
                     .length_class = class_of(length_ns),
                     .strength = GREATER(gap_ns - length_ns, length_ns / LEAST_CLAIM_SHARE + 1)});
}

void wait_log_add_wakeup(struct wait_log *log, struct followed_thread *thread, int64_t delay_ns)
{
    struct batch *batch = log->collector->batch;
    struct chunk_sample *blocked = sample_at(log, thread->wait.sample);
    thread->unseen_delay_ns += delay_ns;
    if (delay_ns < NOTABLE_DELAY_NS && thread->unseen_delay_ns < NOTABLE_DELAYS_NS) {
        /* It is still time in which the thread did not run. */
        blocked->time_ns += delay_ns;
        blocked->length_ns += delay_ns;
        return;
    }
    struct wait_period period = {.end_ns = thread->wait.booked_ns + delay_ns,
                                 .length_ns = delay_ns,
                                 .weight_ns = thread->unseen_delay_ns};
    thread->unseen_delay_ns = 0;
    add_sample(
        log, thread,
        (struct new_sample){.period = period,
                            .kind = WAIT_RUNQUEUE,
                            .stack = batch_add_frame(batch, without_kernel(log, blocked->stack),
                                                     marker_frame(MARKER_RUNQUEUE)),
                            .goroutine_tags = wait_tags_goroutine_of(log->tags, blocked->tags),
                            .label_ns = label_time_of(period)});
}

void wait_log_close(struct followed_thread *thread)
{
    wait_site_destroy(thread->wait.site);
    thread->wait = (struct open_wait){0};
}

void wait_log_rename(struct wait_log *log, struct followed_thread *thread)
{
    if (has_sample(log, thread))
        sample_at(log, thread->wait.sample)->thread = add_thread(log, thread);
}

void wait_log_add_unsampled(struct wait_log *log, struct followed_thread *thread,
                            struct wait_period period)
{
    add_sample(log, thread,
               (struct new_sample){.period = period,
                                   .kind = WAIT_OTHER,
                                   .stack = batch_add_frame(log->collector->batch, 0,
                                                            marker_frame(MARKER_UNSAMPLED)),
                                   .label_ns = label_time_of(period)});
}

void wait_log_add_unseen(struct wait_log *log, struct followed_thread *thread, int64_t begin_ns,
                         int64_t end_ns, bool is_kept)
{
    struct wait_period period = {.end_ns = end_ns, .length_ns = end_ns - begin_ns};
    uint32_t length_class = class_of(period.length_ns);
    if (length_class < LENGTH_CLASSES)
        thread->unseen_ns[length_class] += period.length_ns;
    else
        period.weight_ns = period.length_ns;
    if (is_kept || period.weight_ns)
        wait_log_add_unsampled(log, thread, period);
}

/*
 * A thread on a run queue shows no registers. But it is preempted at much the same places as it is
 * sampled at, and its last sample was at most a period of CPU time away.
 */
static struct thread_ledger last_sample_of(const struct wait_log *log,
                                           const struct followed_thread *thread, int64_t from_ns,
                                           int64_t to_ns)
{
    const struct collector *collector = log->collector;
    const struct process *process =
        process_table_find(&collector->processes, thread->process->readable.pid);
    const struct thread_ledger *ledger =
        process ? map_pointer(&process->thread_ledgers, (uint32_t)thread_id(thread)) : NULL;
    return ledger && ledger->last_batch == collector->batch_number &&
                   ledger->last_sample_ns >= from_ns && ledger->last_sample_ns <= to_ns
               ? *ledger
               : (struct thread_ledger){0};
}

void wait_log_add_runqueue(struct wait_log *log, struct followed_thread *thread,
                           struct wait_period period, int64_t running_from_ns,
                           int64_t running_to_ns)
{
    struct thread_ledger last = last_sample_of(log, thread, running_from_ns, running_to_ns);
    add_sample(log, thread,
               (struct new_sample){.period = period,
                                   .kind = WAIT_RUNQUEUE,
                                   .stack = batch_add_frame(log->collector->batch, last.last_stack,
                                                            marker_frame(MARKER_RUNQUEUE)),
                                   .goroutine_tags = last.last_goroutine_tags,
                                   .label_ns = label_time_of(period)});
}

/* Among the claims whose class is at most `reach` from the pool's. */
static void share_pool(struct wait_log *log, struct followed_thread *thread, uint32_t length_class,
                       uint32_t reach)
{
    int64_t *pool_ns = &thread->unseen_ns[length_class];
    int64_t strength = 0;
    vector_each (claim, &thread->claims)
        if (claim->length_class + reach - length_class <= 2 * reach)
            strength += claim->strength;
    vector_each (claim, &thread->claims) {
        if (!strength || claim->length_class + reach - length_class > 2 * reach)
            continue;
        int64_t share_ns = (int64_t)((__int128)*pool_ns * claim->strength / strength);
        if (reach)
            share_ns = LESSER(share_ns, LARGEST_KEPT_POOL * log->period_ns);
        sample_at(log, claim->sample)->weight += (uint64_t)share_ns;
        *pool_ns -= share_ns;
        strength -= claim->strength;
    }
}

/* Empties the pool, and returns what it held, unless that may yet be shared. */
static int64_t take_unshared(const struct wait_log *log, int64_t *pool_ns, bool is_final)
{
    int64_t rest_ns = is_final || *pool_ns > LARGEST_KEPT_POOL * log->period_ns ? *pool_ns : 0;
    *pool_ns -= rest_ns;
    return rest_ns;
}

void wait_log_settle(struct wait_log *log, struct followed_thread *thread, int64_t now_ns,
                     bool is_final)
{
    struct wait_period rest = {.end_ns = now_ns};
    for (uint32_t length_class = 0; length_class < LENGTH_CLASSES; length_class++) {
        int64_t *pool_ns = &thread->unseen_ns[length_class];
        /* The same wait is now a little shorter, and now a little longer. */
        for (uint32_t reach = 0; reach <= 1 && *pool_ns; reach++)
            share_pool(log, thread, length_class, reach);
        rest.weight_ns += take_unshared(log, pool_ns, is_final);
    }
    thread->claims.count = 0;
    if (thread->pool.claims.count)
        polled_pool_share(&thread->pool, sample_at(log, 0));
    rest.weight_ns += take_unshared(log, &thread->pool.unseen_ns, is_final);
    if (rest.weight_ns)
        wait_log_add_unsampled(log, thread, rest);
    if (thread->unseen_delay_ns > (is_final ? 0 : NOTABLE_DELAYS_NS)) {
        rest.weight_ns = thread->unseen_delay_ns;
        thread->unseen_delay_ns = 0;
        wait_log_add_runqueue(log, thread, rest, INT64_MAX, 0);
    }
}

void wait_log_report_running(const struct wait_log *log, const struct followed_thread *thread,
                             int64_t ran_ns, bool has_ended)
{
    const struct collector *collector = log->collector;
    struct process *process =
        process_table_find(&collector->processes, thread->process->readable.pid);
    if (!process || !collector->cpu || ran_ns < collector->cpu->period / 2)
        return;
    struct thread_ledger *ledger = process_thread_ledger(process, thread_id(thread));
    ledger->ran_ns = ran_ns;
    ledger->has_ended = has_ended;
    memcpy(ledger->name, thread->name, sizeof ledger->name);
}

void wait_log_retire(struct wait_log *log, struct followed *followed,
                     struct followed_thread *thread, int64_t now_ns)
{
    wait_log_settle(log, thread, now_ns, true);
    wait_log_report_running(log, thread, thread->ran_ns, true);
    log->ran_ns += thread->ran_ns;
    followed_remove(followed, thread);
}

static bool has_go_code(const struct collector *collector)
{
    vector_each (module, &collector->batch->stacks.modules)
        if (goroutine_witness_knows(&collector->goroutine_witness, *module))
            return true;
    return false;
}

/* Around an exec, a wait's thread may still name the old program and its stack the new one. */
static struct module *go_program_of(const struct collector *collector,
                                    const struct chunk_thread *thread)
{
    const struct goroutine_witness *witness = &collector->goroutine_witness;
    struct module *program =
        thread->executable ? collector->batch->stacks.modules.items[thread->executable - 1] : NULL;
    if (goroutine_witness_knows(witness, program))
        return program;
    struct module *root = collector->frames.count ? vector_last(&collector->frames).module : NULL;
    return goroutine_witness_knows(witness, root) ? root : NULL;
}

/* `verdicts` remembers the answers, by thread and stack. */
static bool is_go_runtimes(const struct wait_log *log, const struct chunk_sample *sample,
                           struct map *verdicts)
{
    struct collector *collector = log->collector;
    const struct goroutine_witness *witness = &collector->goroutine_witness;
    const struct chunk_thread *thread = &collector->batch->chunk.threads.items[sample->thread - 1];
    if (!thread->tid)
        return false;
    struct map_entry *verdict = map_insert(verdicts, map_key_pair(sample->thread, sample->stack));
    if (!verdict->number) {
        batch_read_stack(collector->batch, sample->stack, &collector->frames);
        struct thread_identity identity = {.pid = (pid_t)thread->pid,
                                           .tid = (pid_t)thread->tid,
                                           .executable = go_program_of(collector, thread)};
        verdict->number =
            1U + (identity.executable &&
                  witness->is_runtimes_wait(witness->context, identity, &collector->frames));
    }
    return verdict->number - 1;
}

void wait_log_close_batch(struct wait_log *log, struct socket_names *sockets, const char *sampler)
{
    struct chunk *chunk = &log->collector->batch->chunk;
    struct chunk_samples *sampled = &chunk->sampled.items[log->stream->index];
    CLEANUP(map_deinit) struct map verdicts = {0};
    bool has_go = has_go_code(log->collector);
    size_t kept = 0;
    vector_each (sample, &sampled->samples) {
        sample->length_ns = LESSER(sample->length_ns, GREATER(sample->time_ns, 0));
        if ((sample->weight || sample->length_ns) &&
            !(has_go && is_go_runtimes(log, sample, &verdicts)))
            sampled->samples.items[kept++] = *sample;
    }
    sampled->samples.count = kept;
    map_deinit(&log->stacks);
    sampled->sampler = string_table_intern(&chunk->strings, sampler);
    if (log->tags)
        wait_tags_name_sockets(TAKE(log->tags), sockets);
}
