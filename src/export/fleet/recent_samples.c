#include "export/fleet/recent_samples.h"

#include "base/clock.h"

/* A wait's end is learnt a little after it, and may then be in the next chunk. */
#define LATEST_SAMPLE_NS (250 * MILLISECOND)

enum {
    MAX_SIZE = 8 << 20,
    MAX_CHUNKS = 1024,
};

static void drop_oldest(struct recent_samples *recent)
{
    struct recent_chunk *oldest = recent->chunks.items;
    recent->size -= oldest->stored.capacity;
    buffer_deinit(&oldest->stored);
    memmove(oldest, oldest + 1, --recent->chunks.count * sizeof *oldest);
}

void recent_samples_add(struct recent_samples *recent, const struct chunk_info *info,
                        struct buffer *stored)
{
    while (recent->chunks.count && (recent->size > MAX_SIZE || recent->chunks.count == MAX_CHUNKS ||
                                    vector_last(&recent->chunks).period.end_ns < info->begin_ns))
        drop_oldest(recent);
    vector_push(&recent->chunks, {.period = {info->begin_ns, info->end_ns}, .stored = *stored});
    recent->size += stored->capacity;
    *stored = (struct buffer){0};
}

void recent_samples_release(struct recent_samples *recent, struct otlp_writer *writer,
                            bool is_at_end)
{
    struct interval known = {INT64_MAX, INT64_MIN};
    if (recent->chunks.count)
        known.end_ns =
            vector_last(&recent->chunks).period.end_ns - (is_at_end ? 0 : LATEST_SAMPLE_NS);
    int64_t earliest_ns = otlp_writer_earliest_held(writer, known.end_ns);
    AUTO_BUFFER struct buffer recording = {0};
    vector_each (chunk, &recent->chunks) {
        if (chunk->period.end_ns < earliest_ns)
            continue;
        known.begin_ns = LESSER(known.begin_ns, chunk->period.begin_ns);
        buffer_add_text(&recording, buffer_text(&chunk->stored));
    }
    if (recording.count) {
        CLEANUP(warnings_deinit) struct warnings unsaid = {0};
        CLEANUP(activity_deinit) struct activity activity;
        struct error *error = activity_init(&activity, buffer_text(&recording), &unsaid);
        otlp_writer_release(writer, error ? NULL : &activity, known);
        error_free(error);
    }
    if (is_at_end)
        otlp_writer_release(writer, NULL, ALL_TIME);
}

void recent_samples_deinit(struct recent_samples *recent)
{
    vector_each (chunk, &recent->chunks)
        buffer_deinit(&chunk->stored);
    vector_free(&recent->chunks);
}
