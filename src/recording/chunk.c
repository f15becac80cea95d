#include "recording/chunk.h"

void chunk_trace_deinit(struct chunk_trace *trace)
{
    buffer_deinit(&trace->types);
    buffer_deinit(&trace->times);
    buffer_deinit(&trace->fields);
}

const struct chunk_samples *chunk_find_samples(const struct chunk *chunk, const char *name)
{
    vector_each (stream, &chunk->sampled)
        if (strcmp(stream->type.name, name) == 0)
            return stream;
    return NULL;
}

void chunk_add_notice(struct chunk *chunk, const char *notice)
{
    string_id id = string_table_intern(&chunk->strings, notice);
    vector_each (known, &chunk->notices)
        if (*known == id)
            return;
    vector_push(&chunk->notices, id);
}

void chunk_deinit(struct chunk *chunk)
{
    string_table_deinit(&chunk->strings);
    vector_free(&chunk->modules);
    vector_free(&chunk->functions);
    vector_free(&chunk->lines);
    vector_free(&chunk->locations);
    vector_free(&chunk->stacks);
    vector_free(&chunk->threads);
    vector_free(&chunk->labels);
    vector_free(&chunk->event_types);
    vector_each (trace, &chunk->traces)
        chunk_trace_deinit(trace);
    vector_free(&chunk->traces);
    vector_free(&chunk->unhooked);
    vector_free(&chunk->tags);
    vector_each (stream, &chunk->sampled)
        vector_free(&stream->samples);
    vector_free(&chunk->sampled);
    vector_free(&chunk->heap.events);
    vector_free(&chunk->metrics);
    vector_free(&chunk->points);
    vector_free(&chunk->collections);
    vector_free(&chunk->processes);
    vector_free(&chunk->outline.programs);
    vector_free(&chunk->notices);
    map_deinit(&chunk->notice_scopes);
    *chunk = (struct chunk){0};
}
