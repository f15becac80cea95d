#include "capture/session/resident.h"

#include <ctype.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "capture/session/heap_events.h"
#include "wire/session.h"

enum {
    /* Reading takes at most one part in this many of a processor. */
    READING_RARITY = 200,
    LONGEST_SMAPS = 1 << 30,
    LARGEST_GUARD = 1 << 20,
    PAGES_AT_ONCE = 4096,
    /* Beyond this many pages of a mapping, the share that is resident is taken to be even. */
    MOST_CHECKED_PAGES = 1 << 24,
    /* A reading that differs from the last by less than one part in this many is left out. */
    NOTABLE_CHANGE = 100,
};

#define SHORTEST_INTERVAL_NS (20 * MILLISECOND)
#define USUAL_INTERVAL_NS (250 * MILLISECOND)
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)

struct span {
    uint64_t start;
    uint64_t end;
};

struct process_reading {
    pid_t pid;
    VECTOR(struct span) mapped;
    uint64_t parts[RESIDENT_PARTS];
};

struct reading_job {
    struct job job;
    struct resident_source *source;
    VECTOR(struct process_reading) processes;
    int64_t cost_ns;
};

/* One entry of smaps. */
struct area {
    struct proc_mapping mapping;
    bool is_inaccessible;
    bool has_guard_inside; /* as glibc's stacks have from 2.42 */
    uint64_t resident;
};

static uint64_t count_resident(pid_t pid, struct span span)
{
    AUTO_FREE char *path = format_string("/proc/%d/pagemap", pid);
    AUTO_CLOSE int pagemap = open(path, O_RDONLY | O_CLOEXEC);
    uint64_t entries[PAGES_AT_ONCE];
    uint64_t pages = 0;
    for (uint64_t page = span.start / page_size(); page < span.end / page_size();
         page += PAGES_AT_ONCE) {
        size_t wanted = LESSER(span.end / page_size() - page, PAGES_AT_ONCE) * sizeof *entries;
        ssize_t size = pread(pagemap, entries, wanted, (off_t)(page * sizeof *entries));
        for (ssize_t i = 0; i < size / (ssize_t)sizeof *entries; i++)
            pages += (entries[i] & PAGE_IS_PRESENT) != 0;
    }
    return pages * page_size();
}

/* The kernel merges neighbours, so an area may be partly the program's and partly the allocator's.
 */
static uint64_t resident_in_mapped(const struct process_reading *process, const struct area *area)
{
    const struct proc_mapping *whole = &area->mapping;
    uint64_t size = whole->end - whole->start;
    uint64_t resident = 0;
    for (size_t i = vector_upper_bound(&process->mapped, end, whole->start);
         i < process->mapped.count && process->mapped.items[i].start < whole->end; i++) {
        struct span part = {.start = GREATER(process->mapped.items[i].start, whole->start),
                            .end = LESSER(process->mapped.items[i].end, whole->end)};
        uint64_t length = part.end - part.start;
        resident += length == size || length / page_size() > MOST_CHECKED_PAGES
                        ? (uint64_t)((double)area->resident * (double)length / (double)size)
                        : count_resident(process->pid, part);
    }
    return LESSER(resident, area->resident);
}

static enum resident_part part_of_anonymous(const struct area *area, const struct area *below)
{
    const struct proc_mapping *last = &below->mapping;
    bool is_adjacent = last->end == area->mapping.start;
    if (strcmp(area->mapping.file.path, "[stack]") == 0 || area->has_guard_inside ||
        (is_adjacent && below->is_inaccessible && !last->file.inode &&
         last->end - last->start <= LARGEST_GUARD))
        return RESIDENT_STACKS;
    return RESIDENT_HEAP;
}

static void add_area(struct process_reading *process, const struct area *area,
                     const struct area *below)
{
    const char *path = area->mapping.file.path;
    if (!area->resident || starts_with(path, "/memfd:dwell-")) /* the rings */
        return;
    uint64_t mapped = resident_in_mapped(process, area);
    if (area->mapping.is_code && !*path && !mapped) /* the code that the injector has put there */
        return;
    process->parts[RESIDENT_MAPPED] += mapped;
    uint64_t rest = area->resident - mapped;
    if (!area->mapping.file.inode && !HAS_PREFIX(path, "[vdso]", "[vvar")) {
        process->parts[part_of_anonymous(area, below)] += rest;
        return;
    }
    bool is_shared_memory = HAS_PREFIX(path, "/dev/zero", "/SYSV", "/memfd:", "/dev/shm/");
    process->parts[is_shared_memory ? RESIDENT_SHARED : RESIDENT_FILES] += rest;
}

static uint64_t bytes_after(const char *line, const char *key)
{
    return starts_with(line, key) ? strtoull(line + strlen(key), NULL, 10) << 10 : 0;
}

static void read_process(struct process_reading *process)
{
    AUTO_FREE char *path = format_string("/proc/%d/smaps", process->pid);
    AUTO_BUFFER struct buffer text = {0};
    read_file(path, LONGEST_SMAPS, &text);
    struct area area = {0}, below = {0};
    char *rest = NULL;
    for (char *line = strtok_r(buffer_string(&text), "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        if (!isupper((unsigned char)*line)) {
            below = area;
            area = (struct area){.is_inaccessible = strstr(line, " ---p ")};
            proc_parse_mapping(line, &area.mapping);
        } else if (starts_with(line, "VmFlags:") && area.mapping.file.path) { /* its last line */
            area.has_guard_inside = strstr(line, " gu ");
            add_area(process, &area, &below);
        }
        area.resident += bytes_after(line, "Rss:");
    }
    /* The file of a process that ends, or execs, stops early. */
    if (!area.mapping.file.path || area.mapping.start < (UINT64_C(1) << 31))
        memset(process->parts, 0, sizeof process->parts);
    struct proc_status status;
    if (!proc_read_status(process->pid, &status) || status.is_exiting)
        memset(process->parts, 0, sizeof process->parts);
}

static void read_all(struct job *job)
{
    struct reading_job *reading = (struct reading_job *)job;
    int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    vector_each (process, &reading->processes)
        read_process(process);
    reading->cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
}

static bool is_news(const struct process *process, const uint64_t *parts)
{
    uint64_t total = 0, change = 0;
    for (size_t part = 0; part < RESIDENT_PARTS; part++) {
        total += parts[part];
        change += (uint64_t)llabs((int64_t)(parts[part] - process->resident[part]));
    }
    change += (uint64_t)llabs((int64_t)(process->heap_in_use - process->heap_at_reading));
    return total && change > total / NOTABLE_CHANGE;
}

static void record_all(struct job *job)
{
    AUTO_FREE struct reading_job *reading = (struct reading_job *)job;
    struct collector *collector = reading->source->collector;
    int64_t now_ns = monotonic_ns();
    vector_each (read, &reading->processes) {
        struct process *process = process_table_find(&collector->processes, read->pid);
        vector_free(&read->mapped);
        if (!process || !is_news(process, read->parts))
            continue;
        memcpy(process->resident, read->parts, sizeof process->resident);
        process->heap_at_reading = process->heap_in_use;
        heap_state_resident(collector, process, now_ns);
    }
    vector_free(&reading->processes);
    /* A short program is read often enough for one reading to be near its end. */
    int64_t usual_ns = GREATER(SHORTEST_INTERVAL_NS,
                               LESSER((now_ns - collector->start_ns) / 8, USUAL_INTERVAL_NS));
    reading->source->next_reading_ns =
        now_ns +
        GREATER(usual_ns, LESSER(reading->cost_ns * READING_RARITY, now_ns - collector->start_ns));
}

static void begin_reading(struct resident_source *source)
{
    struct reading_job *reading = must_malloc(sizeof *reading);
    *reading =
        (struct reading_job){.job = {.work = read_all, .conclude = record_all}, .source = source};
    vector_each (entry, &source->collector->processes.in_order) {
        if ((*entry)->has_exited)
            continue;
        struct process_reading process = {.pid = (*entry)->pid};
        vector_each (range, &(*entry)->mapped) {
            if (process.mapped.count && vector_last(&process.mapped).end == range->start)
                vector_last(&process.mapped).end = range->end;
            else
                vector_push(&process.mapped, {.start = range->start, .end = range->end});
        }
        vector_push(&reading->processes, process);
    }
    source->next_reading_ns = INT64_MAX;
    worker_submit(&source->worker, &reading->job);
}

void resident_source_poll(struct resident_source *source)
{
    worker_poll(&source->worker);
    if (monotonic_ns() >= source->next_reading_ns)
        begin_reading(source);
}

void resident_source_finish(struct resident_source *source)
{
    worker_finish(&source->worker);
    begin_reading(source);
    worker_finish(&source->worker);
    source->next_reading_ns = INT64_MAX;
}

void resident_source_deinit(struct resident_source *source)
{
    worker_finish(&source->worker);
}
