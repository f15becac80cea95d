#include "timeline/activity.h"

#include "profile/formats/parse.h"
#include "profile/names.h"
#include "profile/tags.h"
#include "recording/goroutines.h"

enum {
    OWN_FRAMES_IN_PATH = 2
};

static string_id name_at(const struct profile *profile, const struct sample *sample,
                         struct frame_position position)
{
    const struct location *location =
        &profile->locations.items[sample_frames(profile, sample)[position.frame]];
    return position.line < location->line_count
               ? line_function(profile, location_lines(profile, location) + position.line)->name
               : 0;
}

static void read_tag(const struct profile *profile, const struct label *label, struct doing *doing)
{
    struct text key = profile_text(profile, label->key);
    if (text_is(key, TAG_WAIT)) {
        doing->is_wait = true;
        doing->kind = wait_kind_named(profile_string(profile, label->text));
    }
    doing->is_idle |= text_is(key, TAG_IDLE);
    doing->is_deadlocked |= text_is(key, TAG_DEADLOCK);
    doing->on = text_is(key, TAG_ON) ? label->text : doing->on;
    doing->holder = text_is(key, TAG_HOLDER) ? label->text : doing->holder;
    doing->thread = text_is(key, "thread") ? label->text : doing->thread;
    doing->holder_tid = text_is(key, TAG_HOLDER_TID) ? (uint32_t)label->number : doing->holder_tid;
    if (text_is(key, TAG_GOROUTINE) && !label->text)
        doing->goroutine = (uint64_t)label->number;
    doing->pid = text_is(key, "pid") ? (uint32_t)label->number : doing->pid;
    doing->tid = text_is(key, "tid") ? (uint32_t)label->number : doing->tid;
}

static struct doing describe(const struct activity *activity, const struct sample *sample)
{
    const struct profile *profile = &activity->profile;
    struct doing doing = {0};
    struct label_list labels = profile_labels(profile, sample->label_set);
    vector_each (label, &labels)
        read_tag(profile, label, &doing);
    if (!sample->depth)
        return doing;
    struct frame_position own;
    if (!frame_classes_find(&activity->classes, profile, sample, FRAME_OF_USER, &own))
        own = (struct frame_position){.frame = doing.kind == WAIT_RUNQUEUE && sample->depth > 1};
    doing.function = name_at(profile, sample, own);
    doing.has_stack =
        sample->depth > 1 ||
        profile->locations.items[*sample_frames(profile, sample)].mapping != NO_MAPPING;
    return doing;
}

/* 0 for one that has no thread or no time: a sum, or CPU time that was not sampled. */
static uint64_t list_key(const struct activity *activity, const struct moment *moment)
{
    const struct doing *doing = activity_doing(activity, moment);
    return doing->tid && moment->begin_ns < moment->end_ns && (moment->is_wait || doing->has_stack)
               ? map_key_pair(doing->tid, moment->is_wait)
               : 0;
}

static uint64_t goroutine_key(uint32_t pid, uint64_t goroutine, bool of_waits)
{
    return hash_pair(map_key_pair(pid, of_waits), goroutine) | 1;
}

static uint64_t goroutine_list_key(const struct activity *activity, const struct moment *moment)
{
    const struct doing *doing = activity_doing(activity, moment);
    return goroutine_key(doing->pid, doing->goroutine, moment->is_wait);
}

struct indexing {
    const struct activity *activity;
    uint64_t (*key_of)(const struct activity *activity, const struct moment *moment);
};

static int earlier_end_first(const void *left, const void *right)
{
    return COMPARE(((const struct moment *)left)->end_ns, ((const struct moment *)right)->end_ns);
}

static int lower_key_first(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* By key and then by end. Each key's are mostly in order already, so they are only dealt out. */
static void sort_moments(struct indexing by, moment_vector *moments)
{
    CLEANUP(map_deinit) struct map places = {0}; /* how many a key has, and then where they go */
    vector_each (moment, moments)
        map_insert(&places, by.key_of(by.activity, moment))->number++;
    AUTO_VECTOR u64_vector keys = {0};
    map_each (entry, &places)
        vector_push(&keys, entry->key);
    vector_sort(&keys, lower_key_first);
    moment_vector sorted = {0};
    vector_reserve(&sorted, moments->count);
    vector_each (key, &keys) {
        struct map_entry *place = map_insert(&places, *key);
        sorted.count += place->number;
        place->number = sorted.count - place->number;
    }
    vector_each (moment, moments)
        sorted.items[map_insert(&places, by.key_of(by.activity, moment))->number++] = *moment;
    size_t first = 0;
    vector_each (key, &keys) {
        size_t end = map_insert(&places, *key)->number, next = first + 1;
        while (next < end && sorted.items[next - 1].end_ns <= sorted.items[next].end_ns)
            next++;
        if (next < end)
            qsort(sorted.items + first, end - first, sizeof *sorted.items, earlier_end_first);
        first = end;
    }
    vector_free(moments);
    *moments = sorted;
}

static int compare_intervals(const void *left, const void *right)
{
    return COMPARE(((const struct interval *)left)->end_ns,
                   ((const struct interval *)right)->end_ns);
}

/* A long wait has a sample in each chunk. */
static bool continues(const struct moment *earlier, const struct moment *later)
{
    return later->is_wait && earlier->sample == later->sample &&
           earlier->end_ns == later->begin_ns &&
           earlier->weight_ns == earlier->end_ns - earlier->begin_ns &&
           later->weight_ns == later->end_ns - later->begin_ns;
}

static void index_moments(struct indexing by, moment_vector *moments, struct map *lists)
{
    sort_moments(by, moments);
    struct moment *kept = moments->items;
    size_t count = 0;
    uint64_t last_key = 0;
    vector_each (moment, moments) {
        uint64_t key = by.key_of(by.activity, moment);
        if (key && key == last_key && continues(&kept[count - 1], moment)) {
            kept[count - 1].end_ns = moment->end_ns;
            kept[count - 1].weight_ns += moment->weight_ns;
            continue;
        }
        kept[count] = *moment;
        if (key && key == last_key)
            kept[count].begin_ns = GREATER(moment->begin_ns, kept[count - 1].end_ns);
        if (key) {
            struct map_entry *list = map_insert(lists, key);
            list->number = (key == last_key ? list->number : map_key_pair((uint32_t)count, 0)) + 1;
        }
        count++;
        last_key = key;
    }
    moments->count = count;
}

struct error *activity_init(struct activity *activity, struct text recording,
                            struct warnings *warnings)
{
    struct profile *profile = &activity->profile;
    *activity = (struct activity){0};
    TRY(profile_parse(profile, recording,
                      &(struct parse_options){.keep_runtime = true,
                                              .shown_type = WAIT_STREAM_NAME,
                                              .late_names.is_wanted = true,
                                              .moments = &activity->moments},
                      warnings));
    size_t index;
    struct error *not_recorded = profile_find_sample_type(profile, WAIT_STREAM_NAME, &index);
    activity->has_waits = !not_recorded;
    error_free(not_recorded);
    profile_demangle(profile, DEMANGLE_SHORT, false);
    activity->on_unsampled = profile_intern(profile, FRAME_UNSAMPLED);
    activity->on_no_thread = profile_intern(profile, ON_NO_THREAD);
    frame_classes_init_for_waits(&activity->classes, profile);
    vector_each (sample, &profile->samples)
        vector_push(&activity->doings, describe(activity, sample));
    vector_each (moment, &activity->moments.all)
        if (activity_doing(activity, moment)->goroutine && moment->begin_ns < moment->end_ns)
            vector_push(&activity->goroutine_moments, *moment);
    index_moments((struct indexing){activity, list_key}, &activity->moments.all, &activity->lists);
    index_moments((struct indexing){activity, goroutine_list_key}, &activity->goroutine_moments,
                  &activity->goroutine_lists);
    vector_sort(&activity->moments.polled, compare_intervals);
    return NULL;
}

void activity_deinit(struct activity *activity)
{
    profile_deinit(&activity->profile);
    vector_free(&activity->moments.all);
    vector_free(&activity->moments.polled);
    vector_free(&activity->doings);
    frame_classes_deinit(&activity->classes);
    map_deinit(&activity->lists);
    vector_free(&activity->goroutine_moments);
    map_deinit(&activity->goroutine_lists);
}

static struct moment_list cut_list(const moment_vector *moments, const struct map_entry *entry,
                                   struct interval interval)
{
    if (!entry || !moments->items || interval.end_ns <= interval.begin_ns)
        return (struct moment_list){0};
    struct moment_list all = {.items = moments->items + (entry->number >> 32),
                              .count = (uint32_t)entry->number};
    size_t first = vector_upper_bound(&all, end_ns, interval.begin_ns);
    size_t end = vector_upper_bound(&all, begin_ns, interval.end_ns - 1);
    return (struct moment_list){.items = all.items + first, .count = GREATER(end, first) - first};
}

struct moment_list activity_during(const struct activity *activity, uint32_t tid, bool of_waits,
                                   struct interval interval)
{
    return cut_list(&activity->moments.all, map_find(&activity->lists, map_key_pair(tid, of_waits)),
                    interval);
}

struct moment_list activity_of_goroutine(const struct activity *activity, uint32_t pid,
                                         uint64_t goroutine, bool of_waits,
                                         struct interval interval)
{
    return cut_list(&activity->goroutine_moments,
                    map_find(&activity->goroutine_lists, goroutine_key(pid, goroutine, of_waits)),
                    interval);
}

void activity_list_waiters(const struct activity *activity, u32_vector *tids)
{
    vector_each (moment, &activity->moments.all) {
        uint32_t tid = activity_doing(activity, moment)->tid;
        if (moment->is_wait && list_key(activity, moment) &&
            (!tids->count || vector_last(tids) != tid))
            vector_push(tids, tid);
    }
}

void activity_list_traced_waits(const struct activity *activity, moment_list_vector *lists)
{
    for (size_t i = 0; activity->moments.are_traced && i < activity->goroutine_moments.count;) {
        struct moment *first = &activity->goroutine_moments.items[i];
        const struct map_entry *list =
            map_find(&activity->goroutine_lists, goroutine_list_key(activity, first));
        size_t count = list ? (uint32_t)list->number : 1;
        if (first->is_wait)
            vector_push(lists, {.items = first, .count = count});
        i += count;
    }
}

bool activity_was_polled(const struct activity *activity, struct interval interval)
{
    const interval_vector *polled = &activity->moments.polled;
    size_t first = vector_upper_bound(polled, end_ns, interval.begin_ns);
    return first < polled->count && polled->items[first].begin_ns <= interval.end_ns;
}

void activity_add_title(const struct activity *activity, const struct doing *doing,
                        struct buffer *out)
{
    bool is_unknown = doing->is_wait && doing->kind == WAIT_OTHER && !doing->has_stack;
    buffer_add_string(out, is_unknown ? profile_string(&activity->profile, doing->function)
                                      : doing_state(doing));
    if (doing->on)
        buffer_printf(out, " %s", profile_string(&activity->profile, doing->on));
}

const char *doing_state(const struct doing *doing)
{
    return doing->is_wait ? wait_kind_names[doing->kind] : "running";
}

void activity_list_frames(const struct activity *activity, uint32_t sample, u32_vector *names)
{
    const struct profile *profile = &activity->profile;
    const struct sample *stack = &profile->samples.items[sample];
    for (uint32_t frame = 0; frame < stack->depth; frame++)
        for (uint32_t line = 0;
             line < profile->locations.items[sample_frames(profile, stack)[frame]].line_count;
             line++)
            vector_push(names, name_at(profile, stack, (struct frame_position){frame, line}));
}

void activity_add_path(const struct activity *activity, uint32_t sample, struct buffer *out)
{
    const struct profile *profile = &activity->profile;
    const struct sample *stack = &profile->samples.items[sample];
    AUTO_VECTOR u32_vector names = {0};
    activity_list_frames(activity, sample, &names);
    struct frame_position position;
    size_t own = 0;
    if (frame_classes_find(&activity->classes, profile, stack, FRAME_OF_USER, &position)) {
        own = position.line;
        for (uint32_t frame = 0; frame < position.frame; frame++)
            own += profile->locations.items[sample_frames(profile, stack)[frame]].line_count;
    }
    /* A caller that is a library's, as start_thread is, says nothing. */
    size_t outer = LESSER(own + OWN_FRAMES_IN_PATH, names.count);
    while (outer > own + 1 && HAS_PREFIX(profile_string(profile, names.items[outer - 1]),
                                         "start_thread", "__libc_", "libc.so"))
        outer--;
    for (size_t i = outer; i-- > own - (own > 0);)
        buffer_printf(out, "%s%s", i + 1 < outer ? " > " : "",
                      profile_string(profile, names.items[i]));
}

/* The intervals' ends, each with how much they all cover before it. */
struct coverage {
    VECTOR(struct edge {
        int64_t time_ns;
        int64_t depth; /* how many are open after it */
        long double covered_ns;
    }) edges;
};

static int compare_edges(const void *left, const void *right)
{
    return COMPARE(((const struct edge *)left)->time_ns, ((const struct edge *)right)->time_ns);
}

static void coverage_init(struct coverage *coverage, const interval_vector *intervals)
{
    *coverage = (struct coverage){0};
    vector_each (interval, intervals) {
        vector_push(&coverage->edges, {.time_ns = interval->begin_ns, .depth = 1});
        vector_push(&coverage->edges, {.time_ns = interval->end_ns, .depth = -1});
    }
    vector_sort(&coverage->edges, compare_edges);
    for (size_t i = 1; i < coverage->edges.count; i++) {
        struct edge *edge = &coverage->edges.items[i];
        edge->covered_ns =
            edge[-1].covered_ns + ((long double)edge->time_ns - edge[-1].time_ns) * edge[-1].depth;
        edge->depth += edge[-1].depth;
    }
}

static long double covered_before(const struct coverage *coverage, int64_t time_ns)
{
    size_t after = vector_upper_bound(&coverage->edges, time_ns, time_ns);
    const struct edge *edge = after ? &coverage->edges.items[after - 1] : NULL;
    return edge ? edge->covered_ns + ((long double)time_ns - edge->time_ns) * edge->depth : 0;
}

static int longer_deed_first(const void *left, const void *right)
{
    const struct deed *a = left;
    const struct deed *b = right;
    return COMPARE(b->ns, a->ns) ?: COMPARE(a->sample, b->sample);
}

static void merge_alike(const struct activity *activity, const struct map *by_sample,
                        deed_vector *deeds)
{
    CLEANUP(map_deinit) struct map places = {0};
    AUTO_BUFFER struct buffer path = {0};
    map_each (entry, by_sample) {
        const struct doing *doing = &activity->doings.items[entry->key];
        path.count = 0;
        activity_add_path(activity, (uint32_t)entry->key, &path);
        uint64_t state = map_key_pair(doing->is_wait ? doing->kind + 1 : 0, doing->on);
        struct map_entry *place =
            map_insert(&places, hash_pair(hash_bytes(buffer_string(&path), path.count), state));
        if (!place->number) {
            vector_push(deeds, {.sample = (uint32_t)entry->key});
            place->number = deeds->count;
        }
        struct deed *deed = &deeds->items[place->number - 1];
        deed->ns = (int64_t)LESSER((uint64_t)deed->ns + entry->number, INT64_MAX / 2);
    }
    vector_sort(deeds, longer_deed_first);
}

void activity_sum_deeds(const struct activity *activity, uint32_t tid,
                        const interval_vector *intervals, deed_vector *deeds)
{
    struct coverage coverage;
    coverage_init(&coverage, intervals);
    if (!coverage.edges.items)
        return;
    struct interval whole = {coverage.edges.items->time_ns, vector_last(&coverage.edges).time_ns};
    CLEANUP(map_deinit) struct map by_sample = {0};
    for (int of_waits = 0; of_waits <= 1; of_waits++) {
        struct moment_list moments = activity_during(activity, tid, of_waits, whole);
        vector_each (moment, &moments) {
            if (moment->end_ns <= moment->begin_ns)
                continue;
            long double ns = (covered_before(&coverage, moment->end_ns) -
                              covered_before(&coverage, moment->begin_ns)) *
                             moment->weight_ns / (moment->end_ns - moment->begin_ns);
            if (ns >= 1)
                map_insert(&by_sample, moment->sample)->number += (uint64_t)LESSER(ns, 0x1p60L);
        }
    }
    merge_alike(activity, &by_sample, deeds);
    vector_free(&coverage.edges);
}
