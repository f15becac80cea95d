#include "capture/perf/event_names.h"

#include <linux/perf_event.h>

#include "base/quantity.h"

#define SOFTWARE(name, event, period) \
    { \
        name, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##event, period \
    }
#define HARDWARE(name, event, period) \
    { \
        name, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##event, period \
    }

/*
 * The names are perf's. The periods give a busy thread about a thousand samples a second, and are
 * primes, so as not to keep step with a loop.
 */
static const struct counted_event known[] = {
    SOFTWARE("page-faults", PAGE_FAULTS, 101),
    SOFTWARE("minor-faults", PAGE_FAULTS_MIN, 101),
    SOFTWARE("major-faults", PAGE_FAULTS_MAJ, 1),
    HARDWARE("cycles", CPU_CYCLES, 3000017),
    HARDWARE("instructions", INSTRUCTIONS, 5000011),
    HARDWARE("cache-references", CACHE_REFERENCES, 100003),
    HARDWARE("cache-misses", CACHE_MISSES, 20011),
    HARDWARE("branches", BRANCH_INSTRUCTIONS, 1000003),
    HARDWARE("branch-misses", BRANCH_MISSES, 20011),
};

struct sample_type counted_event_type(const struct counted_event *event)
{
    struct sample_type type = {.unit = "count"};
    for (size_t i = 0; event->name[i]; i++)
        type.name[i] = (char)(event->name[i] == '-' ? '_' : event->name[i]);
    return type;
}

static struct error *find_event(struct text name, struct counted_event *found)
{
    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        *found = known[i];
        if (text_is(name, found->name) || text_is(name, counted_event_type(found).name))
            return NULL;
        buffer_printf(&names, "%s%s", i ? ", " : "", found->name);
    }
    return error_new("\"%.*s\" is not one of %s", TEXT_ARGS(name), buffer_string(&names));
}

struct error *counted_events_add(counted_event_vector *events, const char *text)
{
    struct text name = {text, strcspn(text, ":")};
    struct counted_event event;
    TRY(find_event(name, &event));
    int64_t period = (int64_t)event.period;
    if (*text_end(name))
        TRY(error_wrap(parse_integer(text_end(name) + 1, 1, INT32_MAX, &period), "the period"));
    event.period = (uint64_t)period;
    vector_each (earlier, events) {
        if (earlier->name == event.name) {
            *earlier = event;
            return NULL;
        }
    }
    vector_push(events, event);
    return NULL;
}
