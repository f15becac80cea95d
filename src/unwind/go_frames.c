#include "unwind/go_frames.h"

static bool is_elided(struct code_frame frame, bool is_root)
{
    struct go_function function;
    if (!frame.module || !frame.module->readable || !frame.module->rules.go.file ||
        elf_file_was_overwritten(&frame.module->file) ||
        !go_table_function(&frame.module->rules.go, frame.address, &function) ||
        !function.special_id)
        return false;
    /* Below morestack, the scheduler has no other root. */
    if (strcmp(function.name, "runtime.morestack") == 0)
        return !is_root;
    return strcmp(function.name, "runtime.goexit") == 0;
}

void go_frames_elide(code_frame_vector *frames, enum truncation truncation)
{
    size_t kept = 0;
    for (size_t i = 0; i < frames->count; i++) {
        bool is_root = i + 1 == frames->count;
        if ((is_root && (truncation || !kept)) || !is_elided(frames->items[i], is_root))
            frames->items[kept++] = frames->items[i];
    }
    frames->count = kept;
}
