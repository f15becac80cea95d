#include "capture/metrics/go_meter.h"

#include <errno.h>
#include <pthread.h>

#include "base/clock.h"
#include "symbols/go_table.h"

enum {
    KEPT_BINARIES = 64
};

struct go_binary {
    struct stat identity;
    char *path;
    size_t users;
    bool is_loading;
    pthread_t loader;
    struct elf_file file;
    struct error *error;
    struct go_statistics_layout layout;
};

static void *load_layout(void *context)
{
    struct go_binary *binary = context;
    binary->error = go_statistics_layout_read(&binary->layout, &binary->file, binary->path);
    elf_file_deinit(&binary->file);
    return NULL;
}

static void say_unreadable(struct go_programs *programs, const struct go_binary *binary,
                           const char *reason)
{
    AUTO_FREE char *notice =
        format_string("there are no go_ metrics of %s: %s", path_base(binary->path), reason);
    collector_notice(programs->collector, notice);
}

static bool is_ready(struct go_programs *programs, struct go_binary *binary, bool waits)
{
    if (binary->is_loading &&
        (waits ? pthread_join : pthread_tryjoin_np)(binary->loader, NULL) == 0) {
        binary->is_loading = false;
        if (binary->error)
            say_unreadable(programs, binary, binary->error->message);
    }
    return !binary->is_loading && !binary->error;
}

static void destroy_binary(struct go_programs *programs, struct go_binary *binary)
{
    is_ready(programs, binary, true);
    error_free(binary->error);
    free(binary->path);
    free(binary);
}

static void forget_an_unused_binary(struct go_programs *programs)
{
    vector_each (binary, &programs->binaries)
        if (!(*binary)->users && !(*binary)->is_loading) {
            destroy_binary(programs, *binary);
            *binary = programs->binaries.items[--programs->binaries.count];
            return;
        }
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino &&
           timespec_ns(a->st_mtim) == timespec_ns(b->st_mtim);
}

/* NULL unless it is Go. */
static struct go_binary *find_binary(struct go_programs *programs, const char *link,
                                     const struct stat *identity)
{
    vector_each (known, &programs->binaries)
        if (is_same_file(&(*known)->identity, identity))
            return *known;
    struct go_binary *binary = must_calloc(1, sizeof *binary);
    struct error *error = elf_file_open(&binary->file, link);
    if (!error && go_built(&binary->file)) {
        binary->identity = binary->file.status;
        binary->path = realpath(link, NULL) ?: copy_string(link);
        binary->is_loading = pthread_create(&binary->loader, NULL, load_layout, binary) == 0;
        if (!binary->is_loading)
            load_layout(binary);
        if (programs->binaries.count >= KEPT_BINARIES)
            forget_an_unused_binary(programs);
        vector_push(&programs->binaries, binary);
        return binary;
    }
    error_free(error);
    elf_file_deinit(&binary->file);
    free(binary);
    return NULL;
}

void go_meter_identify(struct go_meter *meter, struct go_programs *programs, pid_t pid)
{
    AUTO_FREE char *link = format_string("/proc/%d/exe", pid);
    struct stat identity;
    if (stat(link, &identity) != 0 || is_same_file(&identity, &meter->identity))
        return;
    if (meter->binary)
        meter->binary->users--;
    meter->skips_the_past &= !meter->identity.st_ino;
    meter->identity = identity;
    meter->binary = find_binary(programs, link, &identity);
    meter->process = (struct go_process){0};
    if (meter->binary)
        meter->binary->users++;
}

static void add_change(struct go_period *period, const struct go_statistics *last,
                       const struct go_statistics *now)
{
    period->allocated_bytes += now->allocated_bytes - last->allocated_bytes;
    period->allocations += now->allocations - last->allocations;
    period->freed_bytes += now->freed_bytes - last->freed_bytes;
    period->frees += now->frees - last->frees;
    period->pauses.total_ns += now->paused_ns - last->paused_ns;
    uint32_t collections = now->collections - last->collections;
    period->pauses.count += collections;
    period->missed_pauses |= collections >= GO_PAUSES;
    for (uint32_t i = 0; i < LESSER(collections, GO_PAUSES); i++)
        period->pauses.longest_ns =
            GREATER(period->pauses.longest_ns, now->pauses[(last->collections + i) % GO_PAUSES]);
}

/* After an exec the same address holds something else, or nothing. */
static bool is_same_run(const struct go_meter *meter)
{
    uint64_t start_time;
    return meter->process.layout && meter->last &&
           go_read_start_time(&meter->process, &start_time) &&
           start_time == meter->last->start_time;
}

static bool find_run(struct go_meter *meter, struct go_programs *programs, pid_t pid)
{
    go_meter_identify(meter, programs, pid);
    errno = 0;
    return meter->binary && is_ready(programs, meter->binary, false) &&
           go_process_init(&meter->process, &meter->binary->layout, pid);
}

void go_meter_poll(struct go_meter *meter, struct go_programs *programs, pid_t pid)
{
    if (!meter->binary || !is_ready(programs, meter->binary, false))
        return;
    bool goes_on = is_same_run(meter);
    struct go_statistics now;
    if (!(goes_on || find_run(meter, programs, pid)) ||
        !go_read_statistics(&meter->process, &now)) {
        if (meter->binary && (errno == EPERM || errno == EACCES))
            say_unreadable(programs, meter->binary,
                           "its memory may not be read (ptrace is denied)");
        return;
    }
    /* What was read counts only if the process still runs the program that it was read for. */
    if (!goes_on)
        go_meter_identify(meter, programs, pid);
    if (!meter->process.layout || !now.start_time)
        return;
    meter->last = meter->last ?: must_calloc(1, sizeof *meter->last);
    if (meter->skips_the_past) {
        meter->first_read_ns = monotonic_ns();
        *meter->last = now;
    } else if (now.start_time != meter->last->start_time) {
        *meter->last = (struct go_statistics){0};
    }
    meter->skips_the_past = false;
    add_change(&meter->period, meter->last, &now);
    *meter->last = now;
    meter->period.was_read = true;
}

void go_meter_end_period(struct go_meter *meter, int64_t begin_ns, struct metric_snapshot *now)
{
    struct go_period period = meter->period;
    struct metric_reading readings[MAX_READINGS];
    struct metric_snapshot own = {.time_ns = now->time_ns, .readings = readings};
    struct metric_snapshot before = {.time_ns = GREATER(begin_ns, meter->first_read_ns)};
    meter->period = (struct go_period){0};
    if (!period.was_read)
        return;
    snapshot_add_amount(&own, "go_alloc_bytes_per_sec", READING_COUNT, period.allocated_bytes);
    snapshot_add_amount(&own, "go_allocs_per_sec", READING_COUNT, period.allocations);
    snapshot_add_amount(&own, "go_frees_per_sec", READING_COUNT, period.frees);
    snapshot_add_amount(&own, "go_heap_growth_bytes_per_sec", READING_LEVEL,
                        period.allocated_bytes - period.freed_bytes);
    snapshot_add_amount(&own, "go_gcs_per_sec", READING_COUNT, period.pauses.count);
    snapshot_add_amount(&own, "go_gc_pause_time", READING_TIME, period.pauses.total_ns);
    if (!period.missed_pauses)
        snapshot_add_gauge(&own, "go_max_gc_pause_time", (double)period.pauses.longest_ns);
    uint64_t goroutines;
    if (is_same_run(meter) && go_count_goroutines(&meter->process, &goroutines))
        snapshot_add_gauge(&own, "go_num_goroutine", (double)goroutines);
    /* Rates are taken here, as a first period may have been seen only in part. */
    struct metric_point points[MAX_READINGS];
    size_t count = snapshot_compare(&before, &own, points);
    for (size_t i = 0; i < count; i++)
        snapshot_add_gauge(now, points[i].name, points[i].value);
}

void go_meter_deinit(struct go_meter *meter)
{
    if (meter->binary)
        meter->binary->users--;
    free(meter->last);
}

void go_programs_await(struct go_programs *programs)
{
    vector_each (binary, &programs->binaries)
        is_ready(programs, *binary, true);
}

void go_programs_deinit(struct go_programs *programs)
{
    vector_each (binary, &programs->binaries)
        destroy_binary(programs, *binary);
    vector_free(&programs->binaries);
}
