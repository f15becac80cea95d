/* Turns the stack of a root's callers into the lines that reports show. */
#pragma once

#include "recording/chunk.h"

/* A chunk's stacks, which outlive the chunk for as long as its events are being read. */
struct caller_stacks {
    VECTOR(struct chunk_function) functions;
    VECTOR(struct chunk_line) lines;
    VECTOR(struct chunk_location) locations;
    VECTOR(struct chunk_stack) stacks;
    struct map shown_names; /* by symbol */
};

/* Copies the chunk's tables into zeroed stacks, and returns their size in bytes. */
size_t caller_stacks_init(struct caller_stacks *callers, const struct chunk *chunk);
/*
 * Replaces the text with a line for each function, inlined or not, the innermost first. `depth` is
 * the most lines, or 0 for all. False if there is no such stack, or its text is absurdly long.
 */
bool caller_stacks_write(struct caller_stacks *callers, const struct string_table *strings,
                         uint64_t stack, uint64_t depth, struct buffer *text);
void caller_stacks_deinit(struct caller_stacks *callers);
