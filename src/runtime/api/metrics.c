/* Counters, gauges and pauses. */
#include "runtime/api/metrics.h"

#include <dwell.h>
#include <pthread.h>

#include "runtime/api/recorder_link.h"
#include "runtime/core/connection.h"

#define NOT_A_NUMBER UINT64_MAX

struct metric_page own_metrics;
static pthread_mutex_t naming = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint32_t open_pauses;
static _Atomic int64_t pause_began_ns;

static struct metric_page *recorder_page(void)
{
    return find_metric_page ? find_metric_page()
           : is_recorded    ? recorder->find_metric_page()
                            : NULL;
}

static void resume_in_child(void)
{
    naming = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor(101))) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, resume_in_child);
}

/* The recorder's cell for one of our own, or NULL. */
static struct metric_cell *cell_in(struct metric_page *page, const struct metric_cell *own)
{
    struct metric_cell *cell = page ? &page->cells[own - own_metrics.cells] : NULL;
    if (cell && !cell->kind) {
        machine_copy(cell->name, own->name, sizeof cell->name);
        if (own->kind == CELL_GAUGE)
            cell->value = own->value;
        cell->kind = own->kind;
    }
    return cell;
}

void metrics_publish_all(struct metric_page *page)
{
    for (size_t i = 0; i < METRIC_CELLS && own_metrics.cells[i].kind; i++)
        cell_in(page, &own_metrics.cells[i]);
}

static struct metric_cell *find_or_add(const char *name, enum cell_kind kind)
{
    for (struct metric_cell *cell = own_metrics.cells; cell < own_metrics.cells + METRIC_CELLS;
         cell++) {
        if (!cell->kind) {
            memcpy(cell->name, name, strlen(name) + 1);
            cell->value = kind == CELL_GAUGE ? NOT_A_NUMBER : 0;
            cell->kind = kind;
        }
        if (strcmp(cell->name, name) == 0)
            return cell->kind == kind ? cell : NULL;
    }
    return NULL;
}

static struct metric_cell *get_cell(const char *name, enum cell_kind kind)
{
    struct metric_cell *cell = NULL;
    size_t length = name ? strnlen(name, MAX_METRIC_NAME + 1) : 0;
    if (length && length <= MAX_METRIC_NAME) {
        char shown[sizeof cell->name];
        stpcpy(mempcpy(shown, name, length), kind == CELL_COUNTER ? "_per_sec" : "");
        pthread_mutex_lock(&naming);
        cell = find_or_add(shown, kind);
        pthread_mutex_unlock(&naming);
    }
    struct metric_page *page = recorder_page();
    if (cell)
        cell_in(page, cell);
    else if (page)
        page->has_refused = true;
    return cell;
}

dwell_counter *dwell_counter_get(const char *name)
{
    return (dwell_counter *)get_cell(name, CELL_COUNTER);
}

dwell_gauge *dwell_gauge_get(const char *name)
{
    return (dwell_gauge *)get_cell(name, CELL_GAUGE);
}

void dwell_counter_add(dwell_counter *counter, uint64_t amount)
{
    struct metric_cell *own = (struct metric_cell *)counter;
    if (!own)
        return;
    own->value += amount;
    struct metric_cell *shared = cell_in(recorder_page(), own);
    if (shared)
        shared->value += amount;
}

void dwell_gauge_set(dwell_gauge *gauge, double value)
{
    struct metric_cell *own = (struct metric_cell *)gauge;
    if (!own)
        return;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    own->value = bits;
    struct metric_cell *shared = cell_in(recorder_page(), own);
    if (shared)
        shared->value = bits;
}

static void count_pause(struct metric_page *page, int64_t duration_ns, int64_t uncounted_ns)
{
    page->has_collector = true;
    page->paused_ns += uncounted_ns > 0 ? (uint64_t)uncounted_ns : 0;
    for (uint64_t longest = page->longest_pause_ns; longest < (uint64_t)duration_ns;)
        if (atomic_compare_exchange_weak(&page->longest_pause_ns, &longest, (uint64_t)duration_ns))
            break;
    page->pauses++;
}

static int64_t clock_offset_of(const struct metric_page *page)
{
    return page == &own_metrics ? 0 : connection_attachment.clock_offset_ns;
}

#define each_page(page) \
    for (struct metric_page * (page) = &own_metrics; (page); \
         (page) = (page) == &own_metrics ? recorder_page() : NULL)

void dwell_gc_pause_add(int64_t duration_ns)
{
    if (duration_ns >= 0)
        each_page (page)
            count_pause(page, duration_ns, duration_ns);
}

void dwell_gc_pause_begin(void)
{
    if (open_pauses++)
        return;
    int64_t now = machine_now_ns();
    pause_began_ns = now;
    each_page (page) {
        page->has_collector = true;
        page->paused_since_ns = now - clock_offset_of(page);
    }
}

void dwell_gc_pause_end(void)
{
    int64_t began_ns = pause_began_ns;
    uint32_t open = open_pauses;
    while (open && !atomic_compare_exchange_weak(&open_pauses, &open, open - 1))
        continue;
    if (open != 1)
        return;
    int64_t now = machine_now_ns();
    each_page (page) {
        int64_t since = atomic_exchange(&page->paused_since_ns, 0);
        count_pause(page, now - began_ns, since ? now - clock_offset_of(page) - since : 0);
    }
}
