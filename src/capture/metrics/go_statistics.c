#include "capture/metrics/go_statistics.h"

#include <errno.h>
#include <sys/uio.h>

#include "base/file.h"

enum {
    MAX_PROCESSORS = 1 << 14,
    MAX_AUXILIARY_SIZE = 4096,
    ATTEMPTS = 3,
};

static bool read_memory(pid_t pid, uint64_t address, void *bytes, size_t size)
{
    errno = EFAULT;
    return process_vm_readv(pid, &(struct iovec){.iov_base = bytes, .iov_len = size}, 1,
                            &(struct iovec){.iov_base = (void *)address, .iov_len = size}, 1,
                            0) == (ssize_t)size;
}

static bool read_variable(const struct go_process *process, uint64_t address, void *bytes,
                          size_t size)
{
    return read_memory(process->pid, address + process->bias, bytes, size);
}

bool go_process_init(struct go_process *process, const struct go_statistics_layout *layout,
                     pid_t pid)
{
    AUTO_FREE char *path = format_string("/proc/%d/auxv", pid);
    AUTO_BUFFER struct buffer contents = {0};
    if (!read_file(path, MAX_AUXILIARY_SIZE, &contents))
        return false;
    for (struct cursor pairs = cursor_over(contents.items, contents.count); !pairs.failed;) {
        uint64_t type = cursor_u64(&pairs);
        uint64_t value = cursor_u64(&pairs);
        if (type == AT_ENTRY) {
            *process =
                (struct go_process){.layout = layout, .pid = pid, .bias = value - layout->entry};
            return true;
        }
    }
    errno = EAGAIN;
    return false;
}

bool go_read_start_time(const struct go_process *process, uint64_t *start_time)
{
    return read_variable(process, process->layout->start_time, start_time, sizeof *start_time);
}

static uint64_t number_at(const char *bytes, uint64_t offset, size_t size)
{
    uint64_t number = 0;
    memcpy(&number, bytes + offset, size);
    return number;
}

static void add_side(const struct go_statistics_layout *layout, const char *generation,
                     struct go_side side, uint64_t *bytes, uint64_t *count)
{
    *bytes += number_at(generation, side.large_bytes, 8);
    *count +=
        number_at(generation, side.large_count, 8) + number_at(generation, layout->tiny_count, 8);
    for (size_t i = 0; i < layout->class_count; i++) {
        uint64_t small = number_at(generation, side.small_counts + i * 8, 8);
        *bytes += small * layout->class_sizes[i];
        *count += small;
    }
}

/*
 * The totals are spread over three generations. A reader inside the program makes the empty one
 * current, adds the oldest to the last, and only then empties the oldest, which is the next.
 */
static bool is_at_rest(const struct go_statistics_layout *layout, const char *memstats)
{
    uint64_t next = (number_at(memstats, layout->current_generation, 4) + 1) % GO_GENERATIONS;
    const char *generation = memstats + layout->generations + next * layout->generation_size;
    for (size_t i = 0; i < layout->generation_size; i++)
        if (generation[i])
            return false;
    return true;
}

static bool agree_at(const char *first, const char *second, uint64_t offset, size_t size)
{
    return memcmp(first + offset, second + offset, size) == 0;
}

bool go_read_statistics(const struct go_process *process, struct go_statistics *statistics)
{
    const struct go_statistics_layout *layout = process->layout;
    AUTO_FREE char *earlier = must_malloc(2 * layout->memstats_size);
    char *memstats = earlier + layout->memstats_size;
    uint64_t start_time;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        *statistics = (struct go_statistics){0};
        if (!go_read_start_time(process, &statistics->start_time) ||
            !read_variable(process, layout->memstats, earlier, layout->memstats_size) ||
            !read_variable(process, layout->memstats, memstats, layout->memstats_size) ||
            !go_read_start_time(process, &start_time))
            return false;
        if (start_time != statistics->start_time || !is_at_rest(layout, earlier) ||
            !agree_at(earlier, memstats, layout->current_generation, 4) ||
            !agree_at(earlier, memstats, layout->collections, 4))
            continue;
        for (size_t i = 0; i < GO_GENERATIONS; i++) {
            const char *generation = memstats + layout->generations + i * layout->generation_size;
            add_side(layout, generation, layout->allocated, &statistics->allocated_bytes,
                     &statistics->allocations);
            add_side(layout, generation, layout->freed, &statistics->freed_bytes,
                     &statistics->frees);
        }
        statistics->paused_ns = number_at(memstats, layout->paused_ns, 8);
        statistics->collections = (uint32_t)number_at(memstats, layout->collections, 4);
        memcpy(statistics->pauses, memstats + layout->pauses, sizeof statistics->pauses);
        return true;
    }
    errno = EAGAIN;
    return false;
}

bool go_count_goroutines(const struct go_process *process, uint64_t *count)
{
    const struct go_statistics_layout *layout = process->layout;
    int64_t left;
    uint64_t slice[2];
    if (!read_variable(process, layout->goroutines_made, &left, sizeof left) ||
        !read_variable(process, layout->processors, slice, sizeof slice) ||
        slice[1] > MAX_PROCESSORS)
        return false;
    AUTO_FREE uint64_t *processors = must_calloc(slice[1] + 1, sizeof *processors);
    if (!read_memory(process->pid, slice[0], processors, slice[1] * sizeof *processors))
        return false;
    int32_t spare;
    for (size_t i = 0; i < slice[1]; i++, left -= spare)
        if (!read_memory(process->pid, processors[i] + layout->spare_in_processor, &spare,
                         sizeof spare))
            return false;
    for (size_t i = 0; i < COUNT_OF(layout->not_counted) && layout->not_counted[i];
         i++, left -= spare)
        if (!read_variable(process, layout->not_counted[i], &spare, sizeof spare))
            return false;
    /* As in the runtime, whose own reading can tear too. */
    *count = (uint64_t)GREATER(left, 1);
    return true;
}
