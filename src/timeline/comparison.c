#include "timeline/comparison.h"

enum {
    MAX_NOTE_TOTALS = 10000,
    LONGEST_NOTE = 200,
};

/* A time in which one span was the innermost of its part. */
struct cover {
    uint32_t part;
    struct interval interval;
    string_id span;
    uint32_t note; /* one more than an index among the totals, or 0 */
};

typedef VECTOR(struct cover) cover_vector;

struct addition {
    struct comparison *comparison;
    enum cohort cohort;
    const struct recorded_request *request;
    cover_vector covers; /* by part, and then in order of time */
};

static struct span_total *span_total_of(struct comparison *comparison, string_id span)
{
    while (comparison->spans.count <= span)
        vector_push(&comparison->spans, {0});
    return &comparison->spans.items[span];
}

static uint32_t note_total_of(struct comparison *comparison, string_id span, struct text notes)
{
    notes = text_head(notes, LONGEST_NOTE);
    uint64_t key = hash_pair(hash_bytes(notes.start, notes.length), span);
    if (comparison->notes.count == MAX_NOTE_TOTALS && !map_find(&comparison->note_places, key))
        return 0;
    struct map_entry *place = map_insert(&comparison->note_places, key);
    if (!place->number) {
        vector_push(&comparison->notes, {span, string_table_add(&comparison->texts, notes)});
        place->number = comparison->notes.count;
    }
    return (uint32_t)place->number;
}

static int compare_covers(const void *left, const void *right)
{
    const struct cover *a = left;
    const struct cover *b = right;
    return COMPARE(a->part, b->part) ?: COMPARE(a->interval.begin_ns, b->interval.begin_ns)
                                        ?: COMPARE(b->interval.end_ns, a->interval.end_ns);
}

/* One for each span, whole. */
static void list_spans(const struct addition *addition, cover_vector *spans)
{
    struct comparison *comparison = addition->comparison;
    const struct recorded_request *request = addition->request;
    AUTO_FREE dwell_timings *timings = recorded_request_timings(request);
    AUTO_BUFFER struct buffer notes = {0};
    for (size_t i = 0; i < timings->span_count; i++) {
        const dwell_timed_span *span = timings->spans[i];
        string_id name = string_table_intern(&comparison->texts, span->name);
        notes.count = 0;
        for (size_t note = 0; note < span->note_count && notes.count < LONGEST_NOTE; note++)
            buffer_printf(&notes, "%s%s", note ? " " : "", span->notes[note]->text);
        span_total_of(comparison, name)->counts[addition->cohort]++;
        vector_push(spans,
                    {span->part,
                     {request->begin_ns + span->start_ns, request->begin_ns + span->end_ns},
                     name,
                     notes.count ? note_total_of(comparison, name, buffer_text(&notes)) : 0});
    }
    vector_sort(spans, compare_covers);
}

static void find_covers(struct addition *addition)
{
    AUTO_VECTOR cover_vector spans = {0};
    AUTO_VECTOR cover_vector open = {0};
    list_spans(addition, &spans);
    vector_each (span, &spans) {
        vector_push(&open, *span);
        int64_t now_ns = span->interval.begin_ns;
        bool is_last = span == &vector_last(&spans) || span[1].part != span->part;
        int64_t next_ns = is_last ? INT64_MAX : span[1].interval.begin_ns;
        while (open.count && now_ns < next_ns) {
            struct cover innermost = vector_last(&open);
            open.count -= innermost.interval.end_ns <= next_ns;
            innermost.interval = interval_overlap(innermost.interval, now_ns, next_ns);
            if (innermost.interval.begin_ns < innermost.interval.end_ns)
                vector_push(&addition->covers, innermost);
            now_ns = GREATER(now_ns, innermost.interval.end_ns);
        }
    }
}

/* The innermost span at that time, or none, and how long that stays so. */
static struct cover own_cover_at(const cover_vector *covers, uint32_t part, int64_t time_ns)
{
    size_t low = 0, high = covers->count;
    while (low < high) {
        const struct cover *middle = &covers->items[(low + high) / 2];
        if (middle->part < part || (middle->part == part && middle->interval.end_ns <= time_ns))
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    if (low == covers->count || covers->items[low].part != part)
        return (struct cover){.interval.end_ns = INT64_MAX};
    struct cover next = covers->items[low];
    return next.interval.begin_ns <= time_ns
               ? next
               : (struct cover){.interval.end_ns = next.interval.begin_ns};
}

/* A part with no span of its own works within the request's. */
static struct cover cover_at(const cover_vector *covers, uint32_t part, int64_t time_ns)
{
    struct cover own = own_cover_at(covers, part, time_ns);
    if (own.span || !part)
        return own;
    struct cover outer = own_cover_at(covers, 0, time_ns);
    outer.interval.end_ns = LESSER(outer.interval.end_ns, own.interval.end_ns);
    return outer;
}

static uint32_t child_of(struct comparison *comparison, uint32_t parent, const char *name)
{
    struct map_entry *place =
        map_insert(&comparison->node_places, hash_pair(parent, (uintptr_t)name));
    if (!place->number) {
        place->number = comparison->tree.count;
        vector_push(&comparison->tree, {parent, name});
    }
    return (uint32_t)place->number;
}

static uint32_t node_of(struct comparison *comparison, uint32_t sample)
{
    const struct activity *activity = comparison->activity;
    struct map_entry *known = map_insert(&comparison->sample_nodes, sample);
    if (!known->number) {
        AUTO_VECTOR u32_vector names = {0};
        activity_list_frames(activity, sample, &names);
        while (names.count)
            known->number =
                child_of(comparison, (uint32_t)known->number,
                         profile_string(&activity->profile, names.items[--names.count]));
    }
    return (uint32_t)known->number;
}

/* `moment` is NULL for TALLY_BETWEEN. */
static void add_time(const struct addition *addition, string_id span, const struct moment *moment,
                     double ns, double variance)
{
    struct comparison *comparison = addition->comparison;
    struct tally wanted = {.kind = !moment           ? TALLY_BETWEEN
                                   : moment->is_wait ? TALLY_WAIT
                                                     : TALLY_CPU,
                           .span = span};
    uint64_t object = 0;
    if (moment) {
        const struct doing *doing = activity_doing(comparison->activity, moment);
        wanted.sample = moment->sample;
        wanted.node = node_of(comparison, moment->sample);
        object = map_key_pair(doing->kind, doing->on);
    }
    struct map_entry *place =
        map_insert(&comparison->tally_places,
                   hash_pair(hash_pair(map_key_pair(span, wanted.node), object), wanted.kind));
    if (!place->number) {
        vector_push(&comparison->tallies, wanted);
        place->number = comparison->tallies.count;
    }
    struct tally *tally = &vector_at(&comparison->tallies, place->number - 1);
    tally->times.ns[addition->cohort] += ns;
    tally->variance[addition->cohort] += variance;
    if (addition->cohort == COHORT_SLOW && ns > tally->example_ns) {
        tally->example = addition->request->id;
        tally->example_ns = ns;
    }
}

/* A sample counts where it was taken, and not where the time before it went. */
static void add_cpu_samples(const struct addition *addition, const struct spell *spell,
                            double share)
{
    struct comparison *comparison = addition->comparison;
    struct moment_list samples =
        tenure_moments(comparison->activity, spell->tenure, false, spell->interval);
    vector_each (sample, &samples) {
        if (sample->end_ns > spell->interval.end_ns)
            continue;
        string_id span = cover_at(&addition->covers, spell->tenure->part, sample->end_ns - 1).span;
        double ns = (double)sample->weight_ns * share;
        add_time(addition, span, sample, ns, ns * ns);
        span_total_of(comparison, span)->sampled_cpu.ns[addition->cohort] += ns;
        comparison->slow_samples += addition->cohort == COHORT_SLOW;
    }
}

static void add_spell(const struct addition *addition, const struct spell *spell, bool is_sampled)
{
    struct comparison *comparison = addition->comparison;
    enum cohort cohort = addition->cohort;
    struct interval left = spell->interval;
    double length_ns = (double)(left.end_ns - left.begin_ns), share = spell->share_ns / length_ns;
    while (left.begin_ns < left.end_ns) {
        struct cover cover = cover_at(&addition->covers, spell->tenure->part, left.begin_ns);
        int64_t end_ns = LESSER(cover.interval.end_ns, left.end_ns);
        double ns = (double)(end_ns - left.begin_ns) * share;
        add_time(addition, cover.span, spell->wait, ns,
                 spell->wait && is_sampled ? LESSER(ns, LOOK_NS * ns / length_ns) * LOOK_NS : 0);
        span_total_of(comparison, cover.span)->times.ns[cohort] += ns;
        span_total_of(comparison, cover.span)->between_waits.ns[cohort] += spell->wait ? 0 : ns;
        if (cover.note)
            vector_at(&comparison->notes, cover.note - 1).times.ns[cohort] += ns;
        left.begin_ns = end_ns;
    }
    /* A goroutine's wait has rough ends, and a sample within them proves that it ran. */
    if (!spell->wait || spell->tenure->goroutine)
        add_cpu_samples(addition, spell, share);
    if (spell->wait && cohort == COHORT_SLOW &&
        activity_doing(comparison->activity, spell->wait)->holder_tid)
        wait_rows_add(&comparison->held_locks, comparison->activity, spell->wait, spell->interval,
                      (int64_t)spell->share_ns);
    comparison->slow_samples += spell->wait && cohort == COHORT_SLOW;
}

void comparison_add(struct comparison *comparison, enum cohort cohort,
                    const struct recorded_request *request)
{
    struct addition addition = {comparison, cohort, request};
    if (!comparison->tree.count)
        vector_push(&comparison->tree, {.name = "all"});
    if (request->spans.count)
        find_covers(&addition);
    AUTO_VECTOR spell_vector spells = {0};
    bool is_sampled = spells_cut(
        comparison->activity, &request->tenures,
        (struct interval){request->begin_ns, request->begin_ns + request->duration_ns}, &spells);
    double unserved_ns = (double)request->duration_ns;
    vector_each (spell, &spells) {
        add_spell(&addition, spell, is_sampled);
        unserved_ns -= spell->share_ns;
    }
    comparison->is_sampled |= is_sampled;
    comparison->counts[cohort]++;
    comparison->durations.ns[cohort] += (double)request->duration_ns;
    comparison->unserved.ns[cohort] += GREATER(unserved_ns, 0);
    vector_free(&addition.covers);
}

/* Where waits are exact, so is the time between them, and the samples only divide it. */
static double sample_scale(const struct comparison *comparison, const struct span_total *span,
                           enum cohort cohort)
{
    double scale = span->sampled_cpu.ns[cohort] > 0
                       ? span->between_waits.ns[cohort] / span->sampled_cpu.ns[cohort]
                       : 0;
    return comparison->is_sampled ? LESSER(scale, 1) : scale;
}

static void take_means(struct comparison *comparison, enum cohort cohort)
{
    double count = (double)GREATER(comparison->counts[cohort], 1);
    vector_each (tally, &comparison->tallies) {
        const struct span_total *span = &vector_at(&comparison->spans, tally->span);
        double scale = sample_scale(comparison, span, cohort);
        double factor = (tally->kind == TALLY_CPU ? scale : 1) / count;
        if (tally->kind == TALLY_BETWEEN)
            tally->times.ns[cohort] -= span->sampled_cpu.ns[cohort] * scale;
        tally->times.ns[cohort] *= factor;
        tally->variance[cohort] *= factor * factor;
        vector_at(&comparison->tree, tally->node).times.ns[cohort] += tally->times.ns[cohort];
    }
    vector_each (span, &comparison->spans) {
        span->counts[cohort] /= count;
        span->times.ns[cohort] /= count;
    }
    vector_each (note, &comparison->notes)
        note->times.ns[cohort] /= count;
    for (size_t i = comparison->tree.count; i-- > 1;) {
        const struct stack_node *node = &comparison->tree.items[i];
        comparison->tree.items[node->parent].times.ns[cohort] += node->times.ns[cohort];
    }
    comparison->durations.ns[cohort] /= count;
    comparison->unserved.ns[cohort] /= count;
}

void comparison_finish(struct comparison *comparison)
{
    take_means(comparison, COHORT_SLOW);
    take_means(comparison, COHORT_TYPICAL);
    wait_rows_sort(&comparison->held_locks);
}

void comparison_deinit(struct comparison *comparison)
{
    string_table_deinit(&comparison->texts);
    vector_free(&comparison->tallies);
    vector_free(&comparison->spans);
    vector_free(&comparison->notes);
    vector_free(&comparison->tree);
    wait_rows_deinit(&comparison->held_locks);
    map_deinit(&comparison->tally_places);
    map_deinit(&comparison->note_places);
    map_deinit(&comparison->node_places);
    map_deinit(&comparison->sample_nodes);
}
