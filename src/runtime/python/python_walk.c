#include "runtime/python/python_walk.h"

/* These are the same in every version that is known. */
enum {
    THREAD_NEXT = 8,
    FRAME_INSTRUCTION = 56,
    FRAME_HEAD = 76,
    FIRST_LOOP_OWNER = 3, /* a frame with this owner or a later one is on the C stack */
    REFERENCE_TAGS = 3,   /* in the low bits of a pointer, from 3.14 */
    FRAME_IS_ENTRY_3_11 = 68,
    CFRAME_PREVIOUS_3_11 = 16,
};

enum {
    MOST_THREADS = 1 << 14 /* a list that changes meanwhile may never end */
};

/* 0 if it cannot be read. */
static uint64_t read_word(const struct python_walker *walker, uint64_t address)
{
    uint64_t word = 0;
    return walker->read(walker->context, &word, address, sizeof word) ? word : 0;
}

static uint64_t word_in(const uint8_t *bytes, size_t offset)
{
    uint64_t word;
    __builtin_memcpy(&word, bytes + offset, sizeof word);
    return word;
}

/* 0 unless the state is this thread's, and it is in Python. */
static uint64_t current_frame(const struct python_walker *walker, uint64_t thread, uint64_t *cframe)
{
    const struct python_layout *layout = &walker->runtime.layout;
    if (!thread || read_word(walker, thread + layout->thread_native_id) != walker->tid)
        return 0;
    *cframe = read_word(walker, thread + layout->thread_frame);
    return layout->has_cframes ? read_word(walker, *cframe + layout->cframe_frame) : *cframe;
}

static uint64_t find_current_frame(struct python_walker *walker, uint64_t *cframe)
{
    const struct python_layout *layout = &walker->runtime.layout;
    uint64_t frame = current_frame(walker, walker->thread, cframe);
    uint64_t interpreter =
        frame ? 0 : read_word(walker, walker->runtime.address + layout->runtime_interpreters);
    for (size_t steps = 0; interpreter && steps++ < MOST_THREADS;
         interpreter = read_word(walker, interpreter + layout->interpreter_next))
        for (walker->thread = read_word(walker, interpreter + layout->interpreter_threads);
             walker->thread && steps++ < MOST_THREADS;
             walker->thread = read_word(walker, walker->thread + THREAD_NEXT))
            if ((frame = current_frame(walker, walker->thread, cframe)))
                return frame;
    return frame;
}

enum python_outcome python_walk(struct python_walker *walker, struct python_frame *frames,
                                size_t room, size_t *count)
{
    const struct python_layout layout = walker->runtime.layout;
    uint8_t head[FRAME_HEAD];
    uint64_t cframe = 0;
    size_t used = *count = 0;
    /* The program can write over the layout, as it is in shared memory. */
    if (layout.frame_code > FRAME_INSTRUCTION || layout.frame_previous > FRAME_INSTRUCTION ||
        layout.frame_owner >= FRAME_HEAD)
        return PYTHON_TORN;
    for (uint64_t frame = find_current_frame(walker, &cframe), previous; frame; frame = previous) {
        if (used + 2 > room) {
            *count = used;
            return PYTHON_CUT;
        }
        if (!walker->read(walker->context, head, frame, sizeof head))
            return PYTHON_TORN;
        previous = word_in(head, layout.frame_previous);
        frames[used++] = (struct python_frame){.address = frame};
        if (layout.frame_owner && head[layout.frame_owner] >= FIRST_LOOP_OWNER)
            continue;
        frames[used - 1].code = word_in(head, layout.frame_code) & ~(uint64_t)REFERENCE_TAGS;
        frames[used - 1].instruction = word_in(head, FRAME_INSTRUCTION);
        if (!frames[used - 1].code)
            return PYTHON_TORN;
        if (layout.frame_owner || !head[FRAME_IS_ENTRY_3_11])
            continue;
        frames[used++] = (struct python_frame){.address = cframe};
        cframe = read_word(walker, cframe + CFRAME_PREVIOUS_3_11);
        if (read_word(walker, cframe + layout.cframe_frame) != previous)
            return PYTHON_TORN;
    }
    if (used && frames[used - 1].code)
        return PYTHON_TORN;
    *count = used;
    return PYTHON_WHOLE;
}

uint64_t python_code_signature(const struct python_layout *layout,
                               const uint8_t head[PYTHON_CODE_HEAD])
{
    /* Its type, size, version, file, name and table of lines. None changes while it lives. */
    static const uint8_t fields[] = {8, 16, 88, 112, 128, 136};
    uint64_t signature = (uint32_t)word_in(head, layout->code_first_line % 128);
    for (size_t i = 0; i < sizeof fields; i++)
        signature = (signature ^ signature >> 29 ^ word_in(head, fields[i])) * 0x9e3779b97f4a7c15U;
    return signature | 1;
}
