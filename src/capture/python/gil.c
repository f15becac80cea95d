#include "capture/python/gil.h"

#include "capture/processes/proc_files.h"

enum {
    MOST_INTERPRETERS = 256
};

/* Python's struct _gil_runtime_state. */
struct gil {
    uint64_t interval_us;
    uint64_t last_holder;
    int32_t is_locked;
    uint64_t switch_count;
    struct {
        pthread_cond_t condition;
        pthread_mutex_t mutex;
    } taking, switching;
};

static uint64_t read_word(pid_t tid, uint64_t address)
{
    uint64_t word = 0;
    proc_read_memory(tid, address, &word, sizeof word);
    return word;
}

/* 0 if none has the futex. */
static uint64_t find_gil(const struct python_runtime *runtime, pid_t tid, uint64_t futex)
{
    const struct python_layout *layout = &runtime->layout;
    uint64_t gil = runtime->address + layout->runtime_gil;
    if (layout->runtime_gil)
        return futex - gil < sizeof(struct gil) ? gil : 0;
    uint64_t interpreter = read_word(tid, runtime->address + layout->runtime_interpreters);
    for (int i = 0; interpreter && i < MOST_INTERPRETERS; i++) {
        gil = read_word(tid, interpreter + layout->interpreter_gil);
        if (futex - gil < sizeof(struct gil))
            return gil;
        interpreter = read_word(tid, interpreter + layout->interpreter_next);
    }
    return 0;
}

bool python_gil_has(const struct python_runtime *runtime, pid_t tid, uint64_t futex,
                    uint32_t *holder)
{
    struct gil gil;
    uint64_t address = runtime->address ? find_gil(runtime, tid, futex) : 0;
    if (!address || proc_read_memory(tid, address, &gil, sizeof gil) != sizeof gil)
        return false;
    *holder = gil.is_locked == 1
                  ? (uint32_t)read_word(tid, gil.last_holder + runtime->layout.thread_native_id)
                  : 0;
    return true;
}
