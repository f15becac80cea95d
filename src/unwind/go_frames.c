#include "unwind/go_frames.h"

static bool find_function(struct code_frame frame, struct go_function *function)
{
    return frame.module && frame.module->readable && frame.module->rules.go.file &&
           !elf_file_was_overwritten(&frame.module->file) &&
           go_table_function(&frame.module->rules.go, frame.address, function);
}

bool go_frame_is_elided(struct code_frame frame, bool is_root)
{
    struct go_function function;
    if (!find_function(frame, &function) || !function.special_id)
        return false;
    /* Below morestack, the scheduler has no other root. */
    if (strcmp(function.name, "runtime.morestack") == 0)
        return !is_root;
    return strcmp(function.name, "runtime.goexit") == 0 ||
           go_table_is_wrapping(&frame.module->rules.go, &function, frame.address);
}

/* A wrapper that panics, instead of calling what it wraps, is shown. */
static bool is_panic(struct code_frame frame)
{
    struct go_function function;
    return find_function(frame, &function) && (strcmp(function.name, "runtime.gopanic") == 0 ||
                                               strcmp(function.name, "runtime.sigpanic") == 0 ||
                                               strcmp(function.name, "runtime.panicwrap") == 0);
}

void go_frames_elide(code_frame_vector *frames, enum truncation truncation)
{
    size_t kept = 0;
    for (size_t i = 0; i < frames->count; i++) {
        bool is_root = i + 1 == frames->count;
        if ((is_root && (truncation || !kept)) || !go_frame_is_elided(frames->items[i], is_root) ||
            (kept && is_panic(frames->items[kept - 1])))
            frames->items[kept++] = frames->items[i];
    }
    frames->count = kept;
}
