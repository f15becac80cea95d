/* A process's report on its own metrics, which needs no recorder. */
#include <dwell.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "runtime/api/metrics.h"
#include "runtime/core/machine.h"
#include "runtime/figures/process_usage.h"

enum {
    LONGEST_ESCAPE = sizeof "\\u0000" - 1,
    JSON_SPACE_FOR_POINT = sizeof "[\"\",]," + sizeof(struct number_text),
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t period_owner; /* the process that began the period, or 0 */
static struct metric_reading readings[2][MAX_READINGS];
static struct metric_snapshot before = {.readings = readings[0]};
static struct metric_point points[MAX_READINGS];

static void resume_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor(101))) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, resume_in_child);
}

static uint64_t timeval_ns(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_usec * 1000;
}

static struct metric_snapshot take_snapshot(int64_t now_ns)
{
    struct metric_snapshot now = {.time_ns = now_ns,
                                  .readings = readings[before.readings == readings[0]]};
    struct process_usage usage = {0};
    struct rusage exact = {0};
    if (process_usage_read(0, &usage))
        process_usage_read_files(0, &usage);
    getrusage(RUSAGE_SELF, &exact);
    usage.user_ns = timeval_ns(exact.ru_utime);
    usage.system_ns = timeval_ns(exact.ru_stime);
    usage.minor_faults = (uint64_t)exact.ru_minflt;
    usage.major_faults = (uint64_t)exact.ru_majflt;
    usage.voluntary_switches = (uint64_t)exact.ru_nvcsw;
    usage.involuntary_switches = (uint64_t)exact.ru_nivcsw;
    snapshot_add_usage(&now, &usage, false);

    struct pause_amounts pauses = {0};
    pauses_take(&pauses, &own_metrics, machine_now_ns());
    snapshot_add_pauses(&now, &pauses);
    for (size_t i = 0; i < METRIC_CELLS && own_metrics.cells[i].kind; i++)
        snapshot_add(&now, cell_take(&own_metrics.cells[i], own_metrics.cells[i].name));
    return now;
}

static char *put_json_point(char *at, struct metric_point point)
{
    at = stpcpy(at, "[\"");
    for (const char *byte = point.name; *byte; byte++)
        if ((unsigned char)*byte < ' ' || *byte == '"' || *byte == '\\')
            at += snprintf(at, LONGEST_ESCAPE + 1, "\\u%04x", (unsigned)*byte);
        else
            *at++ = *byte;
    return stpcpy(stpcpy(stpcpy(at, "\","), metric_number_text(point.value).text), "]");
}

/* One malloc block. The names are not copied, as they last as long as the library. */
static dwell_metrics *make_report(int64_t period_ns, size_t count)
{
    size_t size = sizeof(dwell_metrics) + sizeof "[]";
    for (size_t i = 0; i < count; i++)
        size += sizeof(void *) + sizeof(dwell_metric_point) + JSON_SPACE_FOR_POINT +
                strlen(points[i].name) * LONGEST_ESCAPE;
    dwell_metrics *report = malloc(size);
    if (!report)
        return NULL;
    const dwell_metric_point **list = (const dwell_metric_point **)(report + 1);
    dwell_metric_point *items = (dwell_metric_point *)(list + count);
    char *at = (char *)(items + count);
    *report =
        (dwell_metrics){.period_ns = period_ns, .point_count = count, .points = list, .json = at};
    *at++ = '[';
    for (size_t i = 0; i < count; i++) {
        items[i] = (dwell_metric_point){.name = points[i].name, .value = points[i].value};
        list[i] = &items[i];
        at = put_json_point(stpcpy(at, i ? "," : ""), points[i]);
    }
    stpcpy(at, "]");
    return report;
}

static dwell_metrics *end_period(int64_t now_ns, bool wants_report)
{
    int saved_errno = errno;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lock);
    bool compares = wants_report && period_owner == getpid();
    int64_t period_ns = 0;
    size_t count = 0;
    if (!compares || now_ns > before.time_ns) {
        struct metric_snapshot now = take_snapshot(now_ns);
        if (compares && !__builtin_sub_overflow(now_ns, before.time_ns, &period_ns))
            count = snapshot_compare(&before, &now, points);
        before = now;
        period_owner = getpid();
    }
    dwell_metrics *report = wants_report ? make_report(period_ns, count) : NULL;
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return report;
}

void dwell_metrics_reset_at(int64_t now_ns)
{
    free(end_period(now_ns, false));
}

void dwell_metrics_reset(void)
{
    dwell_metrics_reset_at(machine_now_ns());
}

dwell_metrics *dwell_metrics_report_at(int64_t now_ns)
{
    return end_period(now_ns, true);
}

dwell_metrics *dwell_metrics_report(void)
{
    return dwell_metrics_report_at(machine_now_ns());
}

void dwell_metrics_free(dwell_metrics *metrics)
{
    int saved_errno = errno;
    free(metrics);
    errno = saved_errno;
}
