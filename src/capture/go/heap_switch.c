#include "capture/go/heap_switch.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"

enum {
    MAX_PROCESSORS = 1 << 14
};

static int open_memory(pid_t pid)
{
    AUTO_FREE char *path = format_string("/proc/%d/mem", pid);
    return open(path, O_RDWR | O_CLOEXEC);
}

static bool write_word(int memory, uint64_t address, uint64_t word)
{
    return pwrite(memory, &word, sizeof word, (off_t)address) == sizeof word;
}

int go_heap_open_memory(const struct go_process *process)
{
    int memory = open_memory(process->pid);
    uint64_t start_time = 0;
    if (memory >= 0 && (pread(memory, &start_time, sizeof start_time,
                              (off_t)(process->bias + process->layout->start_time)) < 0 ||
                        start_time != process->start_time))
        close_pointee(&memory);
    return memory;
}

/* As the runtime draws them, so that a sample is as likely at one byte as at any other. */
static uint64_t draw_countdown(uint64_t rate, uint64_t seed)
{
    double uniform = (double)((hash_pair(seed, (uint64_t)monotonic_ns()) >> 11) + 1) * 0x1p-53;
    return rate > 1 ? (uint64_t)(-log(uniform) * (double)rate) : 0;
}

/*
 * After a change of rate, each processor samples its very next allocation, which would then stand
 * for half a megabyte. So each gets a proper countdown. If it overwrites that at the same moment,
 * it has drawn one of its own.
 */
static void start_countdowns(const struct go_process *process, int memory, uint64_t rate)
{
    const struct go_runtime_layout *layout = process->layout;
    AUTO_VECTOR u64_vector processors = {0};
    go_read_pointers(process, layout->processors, 0, MAX_PROCESSORS, &processors);
    vector_each (processor, &processors) {
        uint64_t cache;
        if (!go_read(process, *processor + layout->p.cache, &cache, sizeof cache) || !cache)
            continue;
        write_word(memory, cache + layout->cache.countdown, draw_countdown(rate, cache));
        if (layout->cache.rate)
            write_word(memory, cache + layout->cache.rate, rate);
    }
}

bool go_heap_set_rate(const struct go_process *process, int memory, uint64_t rate)
{
    if (!write_word(memory, process->bias + process->layout->heap_rate, rate))
        return false;
    if (rate)
        start_countdowns(process, memory, rate);
    return true;
}

void go_heap_switch_on_at_exec(pid_t pid, const struct go_runtime_layout *layout, uint64_t bias,
                               uint64_t rate)
{
    if (layout->refusals[GO_HEAP] || !layout->heap_off_flag)
        return;
    AUTO_CLOSE int memory = open_memory(pid);
    if (layout->heap_rate_constant &&
        (rate > INT32_MAX || pwrite(memory, &(uint32_t){(uint32_t)rate}, sizeof(uint32_t),
                                    (off_t)(bias + layout->heap_rate_constant)) < 0))
        return;
    if (pwrite(memory, &(char){0}, 1, (off_t)(bias + layout->heap_off_flag)) == 1)
        write_word(memory, bias + layout->heap_rate, rate);
}
