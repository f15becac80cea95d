#include "profile/formats/recording_census.h"

#include "profile/units.h"
#include "recording/goroutines.h"

struct census {
    int64_t time_ns;
    VECTOR(struct census_count {
        uint32_t tally;
        uint64_t goroutines;
    }) counts;
};

/* The last of each up to its time. */
struct process_censuses {
    struct census at_start;
    struct census at_moment;
};

void census_replay_init(struct census_replay *replay, struct time_window window,
                        struct heap_moment moment)
{
    int64_t at_ns = moment.kind == AT_TIME ? moment.time_ns : window.to_ns;
    *replay = (struct census_replay){
        .from_ns = window.from_ns, .at_ns = at_ns, .is_at_very_end = at_ns == INT64_MAX};
}

static bool may_have_last_before(const struct chunk_outline *outline, int64_t time_ns)
{
    return outline->first_ns <= time_ns && outline->last_ns >= time_ns - LONGEST_CENSUS_GAP_NS;
}

bool census_replay_needs(const struct census_replay *replay, const struct chunk *outline)
{
    return chunk_find_samples(outline, GOROUTINE_STREAM_NAME) &&
           (may_have_last_before(&outline->outline, replay->from_ns) ||
            may_have_last_before(&outline->outline, replay->at_ns));
}

static void add_count(struct census *census, const struct census_entry *entry)
{
    if (entry->time_ns < census->time_ns)
        return;
    if (entry->time_ns > census->time_ns)
        census->counts.count = 0;
    census->time_ns = entry->time_ns;
    vector_push(&census->counts, {.tally = entry->tally, .goroutines = entry->goroutines});
}

static bool is_before_start(const struct census_replay *replay, const struct census_entry *entry)
{
    return replay->from_ns && entry->time_ns <= replay->from_ns;
}

/* At the very end, each process counts as it was when it ended, unless that was before. */
static bool may_count(const struct census_replay *replay, const struct census_entry *entry)
{
    return entry->time_ns <= replay->at_ns &&
           (entry->goroutines || !replay->is_at_very_end || is_before_start(replay, entry));
}

static void add_entry(struct census_replay *replay, const struct census_entry *entry)
{
    if (!may_count(replay, entry))
        return;
    struct map_entry *place = map_insert(&replay->processes, entry->process);
    struct process_censuses *process = place->pointer =
        place->pointer ?: must_calloc(1, sizeof *process);
    add_count(&process->at_moment, entry);
    if (is_before_start(replay, entry))
        add_count(&process->at_start, entry);
}

void census_replay_chunk(struct census_replay *replay, uint64_t recording_id,
                         const struct chunk_samples *stream, struct recording_stacks *stacks,
                         struct type_group *group)
{
    vector_each (sample, &stream->samples) {
        uint32_t pid = stacks->chunk->threads.items[sample->thread - 1].pid;
        struct census_entry entry = {.time_ns = sample->time_ns,
                                     .process = hash_pair(recording_id, pid),
                                     .goroutines = sample->weight};
        if (!replay->keeps_log && !may_count(replay, &entry))
            continue;
        struct sample_origin origin = {
            .thread = sample->thread, .stack = sample->stack, .tags = sample->tags};
        entry.tally = recording_stacks_tally(stacks, group, origin, (struct label_list){0});
        add_entry(replay, &entry);
        if (replay->keeps_log)
            vector_push(&replay->log, entry);
    }
}

void census_replay_recall(struct census_replay *replay, struct time_window window,
                          struct heap_moment moment)
{
    struct census_replay old = *replay;
    census_replay_init(replay, window, moment);
    replay->log = old.log;
    old.log.items = NULL;
    census_replay_deinit(&old);
    vector_each (entry, &replay->log)
        add_entry(replay, entry);
}

void census_replay_finish(const struct census_replay *replay, struct recording_stacks *stacks,
                          bool is_shown)
{
    map_each (entry, &replay->processes) {
        const struct process_censuses *process = entry->pointer;
        vector_each (count, &process->at_moment.counts)
            *stacks->tallies.items[count->tally].values += (long double)count->goroutines;
        vector_each (count, &process->at_start.counts)
            *stacks->tallies.items[count->tally].values -= (long double)count->goroutines;
    }
    if (!is_shown || (replay->is_at_very_end && !replay->from_ns))
        return;
    struct figure moment = format_value(replay->at_ns, "ns", "auto");
    const char *when = replay->is_at_very_end ? "the end" : moment.text;
    AUTO_FREE char *comment =
        replay->from_ns ? format_string("Goroutines: the change from %s to %s",
                                        format_value(replay->from_ns, "ns", "auto").text, when)
                        : format_string("Goroutines: at %s", when);
    profile_add_comment(stacks->builder.profile, text_of(comment));
}

void census_replay_deinit(struct census_replay *replay)
{
    map_each (entry, &replay->processes) {
        struct process_censuses *process = entry->pointer;
        vector_free(&process->at_start.counts);
        vector_free(&process->at_moment.counts);
        free(process);
    }
    map_deinit(&replay->processes);
    vector_free(&replay->log);
}
