#include "recording/chunk.h"
#include "recording/format.h"

struct encoder {
    struct buffer *payload;
    struct buffer body;
};

static void add_numbers(struct encoder *encoder, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_add_varint(&encoder->body, numbers[i]);
}

#define ADD(encoder, ...) \
    add_numbers(encoder, (uint64_t[]){__VA_ARGS__}, COUNT_OF(((uint64_t[]){__VA_ARGS__})))

/* Each of the columns follows the body, sized. They are too large to copy twice. */
static void end_record_with(struct encoder *encoder, enum record_kind kind,
                            const struct buffer *const *columns)
{
    size_t size = encoder->body.count;
    for (const struct buffer *const *column = columns; *column; column++) {
        char prefix[MAX_VARINT_SIZE];
        size += (size_t)(put_varint(prefix, (*column)->count) - prefix) + (*column)->count;
    }
    buffer_add_varint(encoder->payload, kind);
    buffer_add_varint(encoder->payload, size);
    vector_reserve(encoder->payload, size);
    buffer_add_text(encoder->payload, buffer_text(&encoder->body));
    for (; *columns; columns++)
        buffer_add_sized(encoder->payload, buffer_text(*columns));
    encoder->body.count = 0;
}

static void end_record(struct encoder *encoder, enum record_kind kind)
{
    end_record_with(encoder, kind, (const struct buffer *[]){NULL});
}

static void encode_symbols(struct encoder *encoder, const struct chunk *chunk)
{
    vector_each (module, &chunk->modules) {
        ADD(encoder, module->path, module->build_id, module->start, module->end,
            module->file_offset);
        end_record(encoder, RECORD_MODULE);
    }
    vector_each (function, &chunk->functions) {
        ADD(encoder, function->symbol, function->file, function->start_line);
        end_record(encoder, RECORD_FUNCTION);
    }
    vector_each (location, &chunk->locations) {
        ADD(encoder, location->module, location->address, location->line_count);
        for (uint32_t i = 0; i < location->line_count; i++) {
            struct chunk_line line = chunk->lines.items[location->first_line + i];
            ADD(encoder, line.function, line.line);
        }
        end_record(encoder, RECORD_LOCATION);
    }
}

static void encode_stacks(struct encoder *encoder, const struct chunk *chunk)
{
    if (!chunk->stacks.count)
        return;
    ADD(encoder, chunk->stacks.count);
    for (size_t id = 1; id <= chunk->stacks.count; id++) {
        struct chunk_stack stack = chunk->stacks.items[id - 1];
        ADD(encoder, stack.caller ? id - stack.caller : 0, stack.location);
    }
    end_record(encoder, RECORD_STACKS);
}

static void add_time_step(struct encoder *encoder, int64_t *previous, int64_t time)
{
    buffer_add_zigzag(&encoder->body, (int64_t)((uint64_t)time - (uint64_t)*previous));
    *previous = time;
}

static void end_stream(struct encoder *encoder, struct encoder *events, enum record_kind kind)
{
    end_record_with(encoder, kind, (const struct buffer *[]){&events->body, NULL});
    buffer_deinit(&events->body);
}

static void encode_tags(struct encoder *encoder, const struct chunk *chunk)
{
    if (!chunk->tags.count)
        return;
    ADD(encoder, chunk->tags.count);
    vector_each (tag, &chunk->tags) {
        ADD(encoder, tag->previous, tag->key, tag->text, tag->unit);
        buffer_add_zigzag(&encoder->body, tag->number);
    }
    end_record(encoder, RECORD_TAGS);
}

static void encode_samples(struct encoder *encoder, const struct chunk_samples *sampled,
                           bool has_tags)
{
    bool has_lengths = false;
    vector_each (sample, &sampled->samples)
        has_lengths |= sample->length_ns != 0;
    has_tags |= has_lengths;
    ADD(encoder, sampled->stream.id, sampled->stream.first_sequence, sampled->samples.count,
        (uint64_t)SAMPLE_FIELDS + has_tags + has_lengths, (uint64_t)sampled->period,
        sampled->sampler);
    bool is_cpu = strcmp(sampled->type.name, CPU_STREAM_NAME) == 0;
    if (!is_cpu) {
        buffer_add_sized(&encoder->body, text_of(sampled->type.name));
        buffer_add_sized(&encoder->body, text_of(sampled->type.unit));
    }
    struct encoder events = {0};
    int64_t time = 0;
    vector_each (sample, &sampled->samples) {
        add_time_step(&events, &time, sample->time_ns);
        ADD(&events, sample->thread, sample->stack, sample->weight, sample->labels);
        if (has_tags)
            ADD(&events, sample->tags);
        if (has_lengths)
            ADD(&events, (uint64_t)sample->length_ns);
    }
    end_stream(encoder, &events, is_cpu ? RECORD_CPU_SAMPLES : RECORD_SAMPLES);
}

static void encode_heap_events(struct encoder *encoder, const struct chunk_heap_events *heap)
{
    bool has_groups = false;
    vector_each (event, &heap->events)
        has_groups |= heap_kind_is_of_group(event->kind);
    ADD(encoder, heap->stream.id, heap->stream.first_sequence, heap->events.count,
        HEAP_EVENT_FIELDS + (has_groups ? HEAP_GROUP_FIELDS : 0U), heap->period);
    struct encoder events = {0};
    int64_t time = 0;
    vector_each (event, &heap->events) {
        add_time_step(&events, &time, event->time_ns);
        ADD(&events, event->kind, event->amount, event->thread, event->stack, event->labels);
        if (has_groups)
            ADD(&events, zigzag(event->objects), zigzag(event->bytes));
    }
    end_stream(encoder, &events, RECORD_HEAP_EVENTS);
}

static void encode_traces(struct encoder *encoder, const struct chunk *chunk)
{
    if (!chunk->traces.count)
        return;
    ADD(encoder, chunk->event_types.count);
    vector_each (type, &chunk->event_types)
        ADD(encoder, type->kind, type->name, type->fields);
    end_record(encoder, RECORD_EVENT_TYPES);
    vector_each (trace, &chunk->traces) {
        ADD(encoder, trace->stream.id, trace->stream.first_sequence, trace->count, trace->thread,
            trace->last_mark, trace->start.mark, trace->start.open_calls, trace->start.goroutine);
        end_record_with(
            encoder, RECORD_TRACE,
            (const struct buffer *[]){&trace->types, &trace->times, &trace->fields, NULL});
    }
}

static void encode_metrics(struct encoder *encoder, const struct chunk *chunk)
{
    vector_each (metrics, &chunk->metrics) {
        ADD(encoder, metrics->pid, metrics->process_name, (uint64_t)metrics->time_ns,
            (uint64_t)metrics->period_ns, metrics->point_count);
        for (uint32_t i = 0; i < metrics->point_count; i++) {
            const struct chunk_point *point = &chunk->points.items[metrics->first_point + i];
            ADD(encoder, point->name);
            buffer_add(&encoder->body, &point->value, sizeof point->value);
        }
        end_record(encoder, RECORD_METRICS);
    }
}

static void encode_outline(struct encoder *encoder, const struct chunk *chunk)
{
    const struct chunk_outline *outline = &chunk->outline;
    ADD(encoder, (uint64_t)chunk->info.begin_ns - (uint64_t)outline->first_ns,
        (uint64_t)outline->last_ns - (uint64_t)chunk->info.end_ns, outline->module_count,
        outline->heap_kinds, outline->programs.count);
    vector_each (program, &outline->programs)
        ADD(encoder, program->executable, program->blocks);
    end_record(encoder, RECORD_OUTLINE);
}

void chunk_encode_gap(const struct chunk_gap *gap, struct buffer *payload)
{
    struct encoder encoder = {.payload = payload};
    ADD(&encoder, gap->chunks, (uint64_t)gap->begin_ns, (uint64_t)gap->end_ns, gap->cpu_samples,
        gap->heap_samples, gap->events, (uint64_t)gap->error_number);
    end_record(&encoder, RECORD_GAP);
    buffer_deinit(&encoder.body);
}

void chunk_encode(const struct chunk *chunk, struct buffer *payload)
{
    struct encoder encoder = {.payload = payload};
    ADD(&encoder, chunk->kind);
    end_record(&encoder, RECORD_KIND);
    vector_each (string, &chunk->strings.strings) {
        buffer_add_text(&encoder.body, *string);
        end_record(&encoder, RECORD_STRING);
    }
    const struct chunk_info *info = &chunk->info;
    ADD(&encoder, (uint64_t)info->wall_start_ns, (uint64_t)info->begin_ns, (uint64_t)info->end_ns,
        info->command, info->producer);
    end_record(&encoder, RECORD_INFO);
    encode_symbols(&encoder, chunk);
    encode_stacks(&encoder, chunk);
    vector_each (thread, &chunk->threads) {
        ADD(&encoder, thread->pid, thread->tid, thread->name, thread->process_name,
            thread->executable);
        end_record(&encoder, RECORD_THREAD);
    }
    vector_each (labels, &chunk->labels) {
        ADD(&encoder, labels->span, labels->span_path, labels->request);
        end_record(&encoder, RECORD_LABELS);
    }
    encode_traces(&encoder, chunk);
    vector_each (entry, &chunk->unhooked) {
        ADD(&encoder, entry->function, entry->module, entry->reason);
        end_record(&encoder, RECORD_UNHOOKED);
    }
    encode_tags(&encoder, chunk);
    vector_each (sampled, &chunk->sampled)
        encode_samples(&encoder, sampled, chunk->tags.count);
    if (chunk->heap.period)
        encode_heap_events(&encoder, &chunk->heap);
    encode_metrics(&encoder, chunk);
    vector_each (cycle, &chunk->collections) {
        ADD(&encoder, cycle->pid, cycle->number, (uint64_t)cycle->end_ns,
            (uint64_t)cycle->first_pause_ns, (uint64_t)cycle->marking_ns,
            (uint64_t)cycle->last_pause_ns);
        end_record(&encoder, RECORD_COLLECTION);
    }
    vector_each (process, &chunk->processes) {
        ADD(&encoder, process->pid, process->inner_pid, process->parent, process->name,
            process->command, (uint64_t)process->begin_ns, (uint64_t)process->end_ns,
            (uint64_t)process->cpu_ns, process->flags, process->status);
        end_record(&encoder, RECORD_PROCESS);
    }
    vector_each (notice, &chunk->notices) {
        const struct map_entry *scope = map_find(&chunk->notice_scopes, *notice);
        ADD(&encoder, *notice, scope ? scope->number : 0);
        end_record(&encoder, RECORD_NOTICE);
    }
    if (chunk->outline.is_present)
        encode_outline(&encoder, chunk);
    if (chunk->is_last)
        end_record(&encoder, RECORD_END);
    buffer_deinit(&encoder.body);
}
