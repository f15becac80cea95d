#include "recording/chunk.h"

void chunk_deinit(struct chunk *chunk)
{
    string_table_deinit(&chunk->strings);
    vector_free(&chunk->modules);
    vector_free(&chunk->functions);
    vector_free(&chunk->lines);
    vector_free(&chunk->locations);
    vector_free(&chunk->stacks);
    vector_free(&chunk->threads);
    vector_free(&chunk->cpu.samples);
    vector_free(&chunk->heap.events);
    vector_free(&chunk->notices);
    *chunk = (struct chunk){0};
}
