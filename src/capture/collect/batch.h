/* A chunk in the making. One thread gathers its samples; another then names its addresses. */
#pragma once

#include "capture/collect/stack_index.h"
#include "capture/names/marker_frames.h"
#include "capture/processes/process.h"

struct sample_tag {
    const char *key;
    const char *text; /* NULL: the tag is `number` */
    int64_t number;
    const char *unit; /* of the number; may be NULL */
};

/* Zeroed, a sample is of no goroutine. */
struct goroutine_tags {
    uint64_t id;         /* or 0 */
    struct buffer pairs; /* of a key and a text, each with its terminator */
};

static inline void tag_pairs_add(struct buffer *pairs, const char *key, const char *text)
{
    buffer_add(pairs, key, strlen(key) + 1);
    buffer_add(pairs, text, strlen(text) + 1);
}

/* Where a sample is in its batch. */
struct sample_place {
    uint32_t stream;
    uint32_t index;
};

struct batch;

/* A source's work that needs the frames' names, or is slow. The first member of its state. */
struct batch_sequel {
    /* On the thread that symbolizes, which has just done so. It may add to the warnings. */
    void (*run)(struct batch_sequel *sequel, struct batch *batch, struct warnings *warnings);
    void (*destroy)(struct batch_sequel *sequel);
};

struct batch {
    struct chunk chunk;
    struct stack_index stacks;
    struct id_index thread_index;
    struct id_index label_index;
    struct id_index tag_index;
    VECTOR(struct batch_sequel *) sequels;
    /* Those that events/goroutine_labels.c has yet to label. */
    VECTOR(struct goroutine_sample {
        struct sample_place place;
        uint64_t goroutine;
    }) goroutine_samples;
};

/* The id of the stack that is `caller`, or 0 for none, and then the frame. */
uint32_t batch_add_frame(struct batch *batch, uint32_t caller, struct code_frame frame);
/* The same, for frames that are innermost first. */
uint32_t batch_add_callees(struct batch *batch, uint32_t caller, const code_frame_vector *frames);
/* The id of the frames' stack, less that many of the innermost. */
uint32_t batch_add_stack(struct batch *batch, const code_frame_vector *frames, size_t skipped,
                         enum truncation truncation);
/* Of a batch that has not been symbolized. Replaces the frames, innermost first. */
void batch_read_stack(const struct batch *batch, uint32_t stack, code_frame_vector *frames);
uint32_t batch_add_thread(struct batch *batch, struct process *process, pid_t tid);
uint32_t batch_add_identity(struct batch *batch, struct thread_identity identity);
/* 0 if all are empty. */
uint32_t batch_add_labels(struct batch *batch, struct text span, struct text span_path,
                          uint64_t request);
/* Each lengthens the list of tags that ends at `previous`, which is 0 for none. */
uint32_t batch_add_tags(struct batch *batch, uint32_t previous, const struct sample_tag *tags,
                        size_t count);
/* An `id` of 0 adds nothing. */
uint32_t batch_add_goroutine_id(struct batch *batch, uint32_t previous, uint64_t id);
uint32_t batch_add_tag_pairs(struct batch *batch, struct text pairs);
uint32_t batch_add_goroutine_tags(struct batch *batch, const struct goroutine_tags *tags);
/* Does nothing unless the tags end with a goroutine's id. */
void batch_note_goroutine_sample(struct batch *batch, struct sample_place place,
                                 uint32_t goroutine_tags);
NEVER_NULL struct chunk_sample *batch_sample_at(struct batch *batch, struct sample_place place);
bool batch_is_full(const struct batch *batch);
/* Gives every location its functions and lines. Slow the first time that it meets a module. */
void batch_symbolize(struct batch *batch, struct warnings *warnings);
void batch_destroy(struct batch *batch);
