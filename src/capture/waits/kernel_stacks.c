#include "capture/waits/kernel_stacks.h"

#include <errno.h>

#include "base/file.h"
#include "capture/names/kernel_frames.h"

enum {
    LONGEST_STACK_TEXT = 64 << 10,
    MAX_KNOWN = 1 << 14,
};

static bool has_not_run(struct thread_probe *probe, uint64_t runs)
{
    struct schedstat counts;
    return thread_probe_schedstat(probe, &counts) && counts.runs == runs;
}

/* Each line is "[<0>] NAME+0xOFFSET/0xSIZE". */
static void read_frames(struct kernel_stacks *stacks, struct module *kernel,
                        const struct thread_probe *probe, code_frame_vector *frames)
{
    AUTO_FREE char *path = format_string("/proc/%d/task/%d/stack", probe->pid, probe->tid);
    AUTO_BUFFER struct buffer text = {0};
    if (!read_file(path, LONGEST_STACK_TEXT, &text))
        stacks->is_denied = errno == EACCES || errno == EPERM;
    for (const char *at = buffer_string(&text); (at = strstr(at, "] "));) {
        at += strlen("] ");
        /* Code with no symbol is given by its address, which stays out of the recording. */
        if (!starts_with(at, "0x"))
            vector_push(frames, kernel_frame_named(kernel, (struct text){at, strcspn(at, ".+\n")}));
    }
}

void kernel_stacks_read(struct kernel_stacks *stacks, struct module *kernel,
                        struct thread_probe *probe, uint64_t runs, uint64_t key,
                        code_frame_vector *frames)
{
    const code_frame_vector *known = key ? map_pointer(&stacks->known, key) : NULL;
    if (known)
        vector_append(frames, known->items, known->count);
    if (known || !kernel || stacks->is_denied || !has_not_run(probe, runs))
        return;
    read_frames(stacks, kernel, probe, frames);
    if (!has_not_run(probe, runs))
        frames->count = 0;
    if (!key || !frames->count)
        return;
    if (stacks->known.count >= MAX_KNOWN)
        kernel_stacks_deinit(stacks);
    code_frame_vector *kept = must_calloc(1, sizeof *kept);
    vector_append(kept, frames->items, frames->count);
    map_insert(&stacks->known, key)->pointer = kept;
}

void kernel_stacks_deinit(struct kernel_stacks *stacks)
{
    map_each (entry, &stacks->known) {
        vector_free((code_frame_vector *)entry->pointer);
        free(entry->pointer);
    }
    map_deinit(&stacks->known);
}
