/*
 * The fast path of event_stream.c, for runs of one-word events (scopes and calls) whose types are
 * cached. Nearly all of a busy ring passes through here, on a core that the program may want too.
 */
#include "capture/events/event_stream.h"

enum {
    MAX_TYPE_SIZE = 5,
};

/* The clock's line from one moment on, for as long as 64-bit arithmetic gives the same result. */
struct short_line {
    uint32_t start; /* the low half of the time */
    uint32_t length;
    uint64_t slope;
    uint64_t fraction;
    int64_t start_ns;
};

static struct short_line shorten(const struct clock_line *line, uint64_t time, int64_t limit_ns)
{
    int64_t start_ns = clock_line_convert(line, time);
    if (!clock_line_covers(line, time) || !line->slope || start_ns >= limit_ns)
        return (struct short_line){0};
    uint64_t length = (LESSER((uint64_t)(limit_ns - start_ns), INT32_MAX) << 32) / line->slope;
    length = LESSER(length, line->length - (time - line->start));
    return (struct short_line){.start = (uint32_t)time,
                               .length = (uint32_t)LESSER(length, ~(uint32_t)time),
                               .slope = line->slope,
                               .fraction = (uint32_t)((time - line->start) * line->slope),
                               .start_ns = start_ns};
}

struct plain_run {
    const uint64_t *at;
    const uint64_t *end;
    char *types;
    char *times;
    int64_t previous; /* the last event's time, from the line's start */
};

static ALWAYS_INLINE bool convert(struct trace_batch *batch, const struct short_line *line,
                                  uint64_t word, uint64_t *type, int64_t *time)
{
    const struct cached_type *cached = trace_batch_cached(batch, word);
    uint32_t offset = (uint32_t)word - line->start;
    *type = cached->type;
    *time = (int64_t)((line->fraction + offset * line->slope) >> 32);
    return __builtin_expect(cached_type_matches(cached, word) && offset < line->length, true);
}

/*
 * Eight events of a byte in each column, with two stores. Where loads may not pass stores, as on
 * most virtual machines, that is twice as fast as a pair of stores for each.
 */
static ALWAYS_INLINE bool encode_eight(struct plain_run *run, struct trace_batch *batch,
                                       const struct short_line *line)
{
    uint64_t types = 0;
    uint64_t steps = 0;
    int64_t previous = run->previous;
    __builtin_prefetch(run->at + READ_AHEAD_WORDS);
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++) {
        uint64_t type;
        int64_t time;
        if (!convert(batch, line, __atomic_load_n(run->at + i, __ATOMIC_RELAXED), &type, &time) ||
            __builtin_expect((type | (uint64_t)(time - previous) * 2) >= 0x80, false))
            return false;
        types |= type << 8 * i;
        steps |= (uint64_t)(time - previous) << (8 * i + 1);
        previous = time;
    }
    run->types = mempcpy(run->types, &types, sizeof types);
    run->times = mempcpy(run->times, &steps, sizeof steps);
    run->previous = previous;
    run->at += 8;
    return true;
}

__attribute__((noinline)) static struct plain_run
encode(struct plain_run run, struct trace_batch *batch, struct short_line line)
{
    while (run.at < run.end) {
        if (run.end - run.at >= 8 && encode_eight(&run, batch, &line))
            continue;
        for (const uint64_t *end = LESSER(run.at + 8, run.end); run.at < end; run.at++) {
            uint64_t type;
            int64_t time;
            if (!convert(batch, &line, __atomic_load_n(run.at, __ATOMIC_RELAXED), &type, &time))
                return run;
            run.types = put_varint(run.types, type);
            run.times = put_varint(run.times, zigzag(time - run.previous));
            run.previous = time;
        }
    }
    return run;
}

/* A scope that the next word ends cannot be open at a sample, and most are such. */
static void follow_scopes(struct span_labels *labels, const uint64_t *at, const uint64_t *end)
{
    const uint64_t begin_to_end = (uint64_t)(EVENT_SCOPE_BEGIN ^ EVENT_SCOPE_END)
                                  << WORD_KIND_SHIFT;
    for (; at < end; at++) {
        uint64_t word = __atomic_load_n(at, __ATOMIC_RELAXED);
        if (!word_is_of_scope(word))
            continue;
        if (word_has_kind(word, EVENT_SCOPE_END))
            span_labels_end_scope(labels, word_argument(word));
        else if (at + 1 < end && !((word ^ at[1] ^ begin_to_end) >> 32))
            at++;
        else
            span_labels_push(labels, word_argument(word), word_argument(word), NULL);
    }
}

void event_stream_read_plain(struct event_stream *stream, struct event_context *context,
                             uint64_t end, int64_t limit_ns)
{
    struct chunk_trace *trace = &stream->trace;
    const struct held_generation *generation = event_stream_generation_at(stream, stream->position);
    uint64_t offset = stream->position & generation->mask;
    end = LESSER(end, event_stream_generation_end(stream, generation));
    size_t most = LESSER(end - stream->position, generation->mask + 1 - offset);
    const uint64_t *first = generation->words + offset;
    uint64_t word = most ? __atomic_load_n(first, __ATOMIC_RELAXED) : 0;
    if (!word_is_event(word) ||
        !cached_type_matches(trace_batch_cached(&context->batch, word), word))
        return;
    vector_reserve(&trace->types, most * MAX_TYPE_SIZE);
    vector_reserve(&trace->times, most * MAX_VARINT_SIZE);
    struct short_line line =
        shorten(&context->clock.line, stream->time_high | (uint32_t)word, limit_ns);
    struct plain_run run = {.at = first,
                            .end = first + most,
                            .types = trace->types.items + trace->types.count,
                            .times = trace->times.items + trace->times.count,
                            .previous = stream->base.time_ns - line.start_ns};
    run = encode(run, &context->batch, line);
    if (context->labels_samples)
        follow_scopes(&stream->labels, first, run.at);
    size_t count = (size_t)(run.at - first);
    if (count)
        stream->last_ns = stream->base.time_ns = run.previous + line.start_ns;
    trace->types.count = (size_t)(run.types - trace->types.items);
    trace->times.count = (size_t)(run.times - trace->times.items);
    trace->count += count;
    stream->position += count;
    context->events += count;
    context->batch.size += count * USUAL_EVENT_SIZE;
}
