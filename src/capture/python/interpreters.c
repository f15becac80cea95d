#include "capture/python/interpreters.h"

#include "base/clock.h"
#include "base/debug_log.h"
#include "capture/processes/proc_files.h"
#include "runtime/python/python_walk.h"

/* A reader that has not preempted the thread comes at the next tick, or when the thread blocks. */
#define PROMPT_NS (200 * MICROSECOND)

enum {
    PAGE = 4096,
    CACHED_PAGES = 8,
    FIRST_FRAMES = 256,
    MOST_FRAMES = 1 << 15,
    MOST_THREADS = 1 << 12,
    LOOP_FRAME_SIZE = 512, /* about; the loop's C frame has the address that a walk gives for it */
};

typedef VECTOR(struct python_frame) python_frame_vector;

struct python_thread {
    uint32_t inner_tid;
    uint64_t state;
    size_t last_count; /* of frames */
};

struct interpreter {
    pthread_mutex_t lock;
    struct python_runtime runtime;
    bool has_own_ids;
    struct code_objects codes;
    struct map threads; /* by tid */
};

/* A thread's frames mostly lie side by side, and a page costs little more to read than a word. */
struct page_cache {
    pid_t tid;
    size_t count;
    uint64_t addresses[CACHED_PAGES];
    uint8_t pages[CACHED_PAGES][PAGE];
};

static const uint8_t *find_page(struct page_cache *cache, uint64_t address)
{
    for (size_t i = 0; i < LESSER(cache->count, CACHED_PAGES); i++)
        if (cache->addresses[i] == address)
            return cache->pages[i];
    size_t slot = cache->count % CACHED_PAGES;
    if (!address || proc_read_memory(cache->tid, address, cache->pages[slot], PAGE) != PAGE)
        return NULL;
    cache->addresses[slot] = address;
    cache->count++;
    return cache->pages[slot];
}

static bool read_cached(void *cache, void *copy, uint64_t address, size_t size)
{
    for (size_t done = 0, part; done < size; done += part, address += part) {
        const uint8_t *page = find_page(cache, address / PAGE * PAGE);
        if (!page)
            return false;
        part = LESSER(size - done, PAGE - address % PAGE);
        memcpy((char *)copy + done, page + address % PAGE, part);
    }
    return true;
}

static void forget_threads(struct interpreter *interpreter)
{
    map_each (entry, &interpreter->threads)
        free(entry->pointer);
    map_deinit(&interpreter->threads);
}

static struct python_thread *find_thread(struct interpreter *interpreter, pid_t pid, pid_t tid)
{
    if (interpreter->threads.count >= MOST_THREADS)
        forget_threads(interpreter);
    struct map_entry *entry = map_insert(&interpreter->threads, (uint32_t)tid);
    struct python_thread *thread = entry->pointer =
        entry->pointer ?: must_calloc(1, sizeof *thread);
    if (!thread->inner_tid)
        thread->inner_tid = (uint32_t)(interpreter->has_own_ids ? proc_inner_id(pid, tid) : tid);
    return thread;
}

static enum python_outcome walk(const struct interpreter *interpreter, pid_t tid,
                                struct python_thread *thread, python_frame_vector *frames)
{
    struct page_cache cache;
    cache.tid = tid;
    cache.count = 0;
    struct python_walker walker = {.runtime = interpreter->runtime,
                                   .read = read_cached,
                                   .context = &cache,
                                   .tid = thread->inner_tid,
                                   .thread = thread->state};
    enum python_outcome outcome = PYTHON_CUT;
    for (size_t room = thread->last_count + FIRST_FRAMES; outcome == PYTHON_CUT; room *= 4) {
        frames->count = 0;
        vector_reserve(frames, LESSER(room, MOST_FRAMES));
        outcome = python_walk(&walker, frames->items, LESSER(room, MOST_FRAMES), &frames->count);
        if (room >= MOST_FRAMES)
            break;
    }
    thread->state = walker.thread;
    thread->last_count = frames->count;
    /* A process that cannot be read has no frames either. */
    return cache.count ? outcome : PYTHON_TORN;
}

static bool is_same_frame(const struct python_frame *a, const struct python_frame *b)
{
    return a->address == b->address && a->code == b->code && a->signature == b->signature;
}

/* A frame whose code object has gone since is marked. */
static void name_frames(struct interpreter *interpreter, pid_t tid,
                        const python_frame_vector *frames, struct python_reading *reading)
{
    vector_each (frame, frames) {
        const struct code_object *code =
            frame->code ? code_objects_find(&interpreter->codes, tid, frame) : NULL;
        if (!code) {
            vector_push(&reading->steps, {.loop = frame->code ? 0 : frame->address,
                                          .function = UNCONFIRMED_FUNCTION});
            continue;
        }
        /* As in a traceback, a frame that has not begun is left out. So are Python's own shims. */
        uint64_t offset = frame->instruction - code->start;
        if (offset <= code->size && offset >= code->first_traceable)
            vector_push(&reading->steps, {.function = code->function,
                                          .line = line_table_find(&code->lines, (uint32_t)offset)});
    }
}

/* It is locked, as is the table. NULL, with neither locked, if the process has none. */
static struct interpreter *enter(struct interpreters *interpreters, pid_t pid)
{
    pthread_rwlock_rdlock(&interpreters->lock);
    struct interpreter *interpreter = map_pointer(&interpreters->by_pid, (uint32_t)pid);
    if (interpreter)
        pthread_mutex_lock(&interpreter->lock);
    else
        pthread_rwlock_unlock(&interpreters->lock);
    return interpreter;
}

static void leave(struct interpreters *interpreters, struct interpreter *interpreter)
{
    pthread_mutex_unlock(&interpreter->lock);
    pthread_rwlock_unlock(&interpreters->lock);
}

void interpreters_read_still(struct interpreters *interpreters, pid_t pid, pid_t tid,
                             struct python_reading *reading)
{
    struct interpreter *interpreter = enter(interpreters, pid);
    if (!interpreter)
        return;
    AUTO_VECTOR python_frame_vector frames = {0};
    struct python_thread *thread = find_thread(interpreter, pid, tid);
    enum python_outcome outcome = walk(interpreter, tid, thread, &frames);
    if (outcome && code_objects_sign(&interpreter->codes, tid, frames.items, frames.count)) {
        name_frames(interpreter, tid, &frames, reading);
        reading->trust = PYTHON_EXACT;
        reading->is_cut = outcome == PYTHON_CUT;
    }
    leave(interpreters, interpreter);
}

/* How much of the sample's stack reaches through the innermost loop's frame. */
static size_t inner_stack_size(const struct snapshot *sample, const python_frame_vector *frames)
{
    vector_each (frame, frames)
        if (!frame->code)
            return LESSER(frame->address + LOOP_FRAME_SIZE - sample->stack_address,
                          sample->stack_size);
    return LESSER(sample->stack_size, PAGE);
}

static bool mentions(const struct snapshot *sample, size_t stack_size, uint64_t start,
                     uint64_t size)
{
    uint64_t word;
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        if (register_read(&sample->registers, number, &word) && word - start <= size)
            return true;
    for (size_t at = 0; at < stack_size && snapshot_read(sample, sample->stack_address + at, &word);
         at += sizeof word)
        if (word - start <= size)
            return true;
    return false;
}

static bool is_confirmed_late(struct interpreter *interpreter, pid_t tid,
                              struct python_thread *thread, const python_frame_vector *frames,
                              const struct snapshot *sample)
{
    AUTO_VECTOR python_frame_vector again = {0};
    if (!walk(interpreter, tid, thread, &again) || again.count != frames->count ||
        !code_objects_sign(&interpreter->codes, tid, again.items, again.count))
        return false;
    for (size_t i = 0; i < again.count; i++)
        if (!is_same_frame(&again.items[i], &frames->items[i]) ||
            (i && again.items[i].instruction != frames->items[i].instruction))
            return false;
    if (!frames->count)
        return true;
    const struct python_frame *leaf = frames->items;
    const struct code_object *code =
        leaf->code ? code_objects_find(&interpreter->codes, tid, leaf) : NULL;
    size_t stack_size = inner_stack_size(sample, frames);
    return code && mentions(sample, stack_size, leaf->address, 0) &&
           mentions(sample, stack_size, code->start, code->size);
}

bool interpreters_read_after(struct interpreters *interpreters, pid_t pid, pid_t tid,
                             const struct snapshot *sample, int64_t sample_ns,
                             struct python_reading *reading)
{
    struct interpreter *interpreter = enter(interpreters, pid);
    if (!interpreter)
        return false;
    AUTO_VECTOR python_frame_vector frames = {0};
    struct python_thread *thread = find_thread(interpreter, pid, tid);
    int64_t delay_ns = monotonic_ns() - sample_ns;
    enum python_outcome outcome = walk(interpreter, tid, thread, &frames);
    bool is_whole =
        outcome && code_objects_sign(&interpreter->codes, tid, frames.items, frames.count);
    size_t size = inner_stack_size(sample, &frames);
    vector_reserve(&reading->stack, size);
    reading->stack.count = proc_read_memory(tid, sample->stack_address, reading->stack.items, size);
    bool is_exact = monotonic_ns() - sample_ns < PROMPT_NS && reading->stack.count == size &&
                    memcmp(reading->stack.items, sample->stack, size) == 0;
    if (is_whole && (is_exact || is_confirmed_late(interpreter, tid, thread, &frames, sample))) {
        name_frames(interpreter, tid, &frames, reading);
        reading->trust = is_exact ? PYTHON_EXACT : PYTHON_LATE;
        reading->is_cut = outcome == PYTHON_CUT;
    }
    leave(interpreters, interpreter);
    DEBUG_LOG(DEBUG_PYTHON,
              "thread %d: %zu frame(s), read from %.0f to %.0f us after the sample: %s", tid,
              frames.count, (double)delay_ns / 1e3, (double)(monotonic_ns() - sample_ns) / 1e3,
              reading->trust == PYTHON_EXACT ? "exact"
              : reading->trust               ? "late"
              : outcome                      ? "changed"
                                             : "torn");
    return true;
}

void interpreters_adopt(struct interpreters *interpreters, pid_t pid, struct cursor bytes,
                        bool is_cut, struct python_reading *reading)
{
    struct interpreter *interpreter = enter(interpreters, pid);
    if (!interpreter)
        return;
    AUTO_VECTOR python_frame_vector frames = {0};
    size_t count = cursor_left(&bytes) / sizeof *frames.items;
    cursor_copy(&bytes, vector_extend(&frames, count), count * sizeof *frames.items);
    name_frames(interpreter, pid, &frames, reading);
    reading->trust = PYTHON_EXACT;
    reading->is_cut = is_cut;
    leave(interpreters, interpreter);
}

void python_reading_deinit(struct python_reading *reading)
{
    vector_free(&reading->steps);
    buffer_deinit(&reading->stack);
    reading->trust = PYTHON_UNREAD;
}

void interpreters_init(struct interpreters *interpreters)
{
    *interpreters =
        (struct interpreters){.lock = PTHREAD_RWLOCK_INITIALIZER, .module = python_module_create()};
}

static void destroy(struct interpreter *interpreter)
{
    if (!interpreter)
        return;
    forget_threads(interpreter);
    code_objects_forget(&interpreter->codes);
    free(interpreter);
}

/* Takes the interpreter, which may be NULL. */
static void replace(struct interpreters *interpreters, pid_t pid, struct interpreter *interpreter)
{
    struct interpreter *old = map_pointer(&interpreters->by_pid, (uint32_t)pid);
    pthread_rwlock_wrlock(&interpreters->lock);
    if (interpreter)
        map_insert(&interpreters->by_pid, (uint32_t)pid)->pointer = interpreter;
    else
        map_remove(&interpreters->by_pid, (uint32_t)pid);
    pthread_rwlock_unlock(&interpreters->lock);
    destroy(old);
}

bool interpreters_note(struct interpreters *interpreters, pid_t pid,
                       const struct address_space *space)
{
    struct python_runtime runtime = address_space_python(space);
    if (!runtime.address)
        return false;
    const struct interpreter *known = map_pointer(&interpreters->by_pid, (uint32_t)pid);
    if (known && known->runtime.address == runtime.address)
        return true;
    struct interpreter *interpreter = must_malloc(sizeof *interpreter);
    *interpreter =
        (struct interpreter){.lock = PTHREAD_MUTEX_INITIALIZER,
                             .runtime = runtime,
                             .has_own_ids = proc_is_in_other_namespace(pid, "pid"),
                             .codes = {.module = interpreters->module, .layout = runtime.layout}};
    replace(interpreters, pid, interpreter);
    return true;
}

void interpreters_forget(struct interpreters *interpreters, pid_t pid)
{
    if (map_find(&interpreters->by_pid, (uint32_t)pid))
        replace(interpreters, pid, NULL);
}

void interpreters_deinit(struct interpreters *interpreters)
{
    map_each (entry, &interpreters->by_pid)
        destroy(entry->pointer);
    map_deinit(&interpreters->by_pid);
    module_release(interpreters->module);
}
