#include "capture/collect/moved_code.h"

#include "unwind/memory_image.h"

enum {
    COMPARED_AT_ONCE = 4096,
    /* Our own jumps take at most about this share of a hooked module's code. */
    HOOKED_SHARE = 3,
};

static bool holds_code(pid_t pid, const struct code_region *region, uint64_t start, size_t size)
{
    uint8_t actual[COMPARED_AT_ONCE];
    struct cursor expected = elf_file_at(&region->module->file, start - region->bias);
    if (cursor_left(&expected) < size || !process_memory_read(pid, start, actual, size))
        return false;
    if (memcmp(actual, expected.at, size) == 0)
        return true;
    size_t differing = 0;
    for (size_t i = 0; i < size; i++)
        differing += actual[i] != expected.at[i];
    return region->module->thunks.steps.count && differing <= size / HOOKED_SHARE;
}

void moved_code_claim(struct address_space *space, pid_t pid, struct code_region region)
{
    vector_each (segment, &region.module->file.segments) {
        if (!segment->executable)
            continue;
        uint64_t end = LESSER(region.end, region.bias + segment->end);
        struct code_region run = region;
        run.start = run.end = GREATER(region.start, region.bias + segment->start);
        while (run.end < end) {
            uint64_t next = LESSER(end, (run.end / COMPARED_AT_ONCE + 1) * COMPARED_AT_ONCE);
            if (!holds_code(pid, &region, run.end, next - run.end)) {
                address_space_insert(space, run);
                run.start = next;
            }
            run.end = next;
        }
        address_space_insert(space, run);
    }
}
