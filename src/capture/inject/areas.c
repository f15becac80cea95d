#include "capture/inject/areas.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "capture/inject/machine.h"
#include "capture/proc_files.h"

enum {
    REACH = INT32_MAX - PAGE_SIZE + 1,
    LOWEST_ADDRESS = 64 << 10,
};

/* The kernel joins neighbours into one mapping. */
void areas_find(const struct tracee *tracee, area_vector *areas)
{
    CLEANUP(proc_mappings_deinit) struct proc_mappings mappings = {0};
    proc_read_mappings(tracee->pid, &mappings);
    vector_each (mapping, &mappings.all) {
        struct area_header area;
        for (uint64_t at = mapping->start;
             mapping->is_code && !*mapping->file.path && at < mapping->end &&
             tracee_read(tracee, at, &area, sizeof area) &&
             memcmp(area.magic, AREA_MAGIC, sizeof area.magic) == 0 && area.start == at &&
             area.size >= PAGE_SIZE && area.size < REACH;
             at += area.size)
            vector_push(areas, area);
    }
}

/* At the top of a gap, so that a heap below it can still grow. Below the module if it can be. */
static uint64_t find_place(pid_t pid, uint64_t size, struct elf_segment near)
{
    CLEANUP(proc_mappings_deinit) struct proc_mappings mappings = {0};
    proc_read_mappings(pid, &mappings);
    uint64_t gap_start = LOWEST_ADDRESS;
    uint64_t best = 0;
    vector_each (next, &mappings.all) {
        uint64_t end = LESSER(next->start, (near.start + REACH) & PAGE_MASK);
        bool fits = end >= gap_start + size && end - size + REACH >= near.end &&
                    !(end == next->start && strcmp(next->file.path, "[stack]") == 0);
        if (fits && (!best || best > near.start || end <= near.start))
            best = end - size;
        gap_start = next->end;
    }
    return best;
}

struct error *area_map(struct tracee *tracee, struct area_header *area, struct elf_segment near)
{
    uint64_t place = near.end ? find_place(tracee->pid, area->size, near) : 0;
    if (near.end && !place)
        return error_new("it has no free addresses near its code");
    int64_t result = REMOTE_SYSTEM_CALL(tracee, mmap, place, area->size, PROT_READ | PROT_EXEC,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE |
                                            (place ? MAP_FIXED_NOREPLACE : 0),
                                        UINT64_MAX);
    errno = (int)-result;
    if (result < 0)
        return error_from_errno("it cannot map memory for code");
    memcpy(area->magic, AREA_MAGIC, sizeof area->magic);
    area->start = (uint64_t)result;
    area->code_end = area->start + area->size;
    return NULL;
}
