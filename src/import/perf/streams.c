#include "import/perf/streams.h"

#include <ctype.h>
#include <stdio.h>

#include "base/scan.h"

enum {
    LONGEST_NAME = 20 /* with room for a number, and for readers to add "_samples" */
};

static bool is_software(const struct perf_file_event *event, uint64_t which)
{
    return event->attributes.type == PERF_TYPE_SOFTWARE && event->attributes.config == which;
}

bool perf_event_is_switch(const struct perf_file_header *header,
                          const struct perf_file_event *event)
{
    return is_software(event, PERF_COUNT_SW_CONTEXT_SWITCHES) ||
           starts_with(string_table_get(&header->strings, event->name), "sched:sched_switch");
}

bool perf_event_is_dummy(const struct perf_file_event *event)
{
    return is_software(event, PERF_COUNT_SW_DUMMY);
}

/* For a file that was cut before its names. */
static const char *usual_name(const struct perf_event_attr *attributes)
{
    static const char *const hardware[] = {"cycles",       "instructions", "cache-references",
                                           "cache-misses", "branches",     "branch-misses"};
    static const char *const software[] = {"cpu-clock",        "task-clock",     "page-faults",
                                           "context-switches", "cpu-migrations", "minor-faults",
                                           "major-faults"};
    uint64_t which = attributes->config;
    return attributes->type == PERF_TYPE_HARDWARE && which < COUNT_OF(hardware)   ? hardware[which]
           : attributes->type == PERF_TYPE_SOFTWARE && which < COUNT_OF(software) ? software[which]
                                                                                  : "event";
}

/* "cycles:pp" is `cycles`, "cs/period=1/" `cs`, and "sched:sched_switch" `sched_switch`. */
static void make_name(struct text given, bool is_tracepoint, char name[SAMPLE_TYPE_SIZE])
{
    struct text before, after;
    if (text_split(given, ":", &before, &after))
        given = is_tracepoint ? after : before;
    if (text_split(given, "/", &before, &after) && text_contains(after, "=") &&
        !text_starts_with(before, "cpu_") && !text_is(before, "cpu"))
        given = before;
    size_t length = 0;
    for (size_t i = 0; i < given.length && length < LONGEST_NAME; i++) {
        unsigned char byte = (unsigned char)given.start[i];
        if (isascii(byte) && isalnum(byte))
            name[length++] = (char)tolower(byte);
        else if (length && name[length - 1] != '_')
            name[length++] = '_';
    }
    name[length - (length && name[length - 1] == '_')] = '\0';
}

static bool is_taken(const struct collector *collector, const char *name)
{
    for (uint32_t i = 0; i < collector->stream_count; i++)
        if (strcmp(collector->streams[i].type.name, name) == 0)
            return true;
    return false;
}

static bool is_reserved(struct text name)
{
    return !name.length || text_is(name, "cpu") || text_is(name, "wait") || text_is(name, "wall") ||
           text_is(name, "goroutine") || text_ends_with(name, "samples");
}

struct sample_stream *perf_event_open_stream(struct collector *collector,
                                             const struct perf_file_header *header,
                                             const struct perf_file_event *event)
{
    /* One is kept for the waits. */
    if (collector->stream_count >= MAX_SAMPLE_STREAMS - 2)
        return NULL;
    const struct perf_event_attr *attributes = &event->attributes;
    bool is_clock =
        is_software(event, PERF_COUNT_SW_CPU_CLOCK) || is_software(event, PERF_COUNT_SW_TASK_CLOCK);
    /* The kernel turns a clock's frequency into a fixed period. */
    uint64_t period = attributes->freq && attributes->sample_freq ? SECOND / attributes->sample_freq
                                                                  : attributes->sample_period;
    if (is_clock && period && period <= INT32_MAX && !is_taken(collector, CPU_STREAM_NAME))
        return collector_open_stream(collector,
                                     (struct sample_stream){.type = CPU_SAMPLE_TYPE,
                                                            .period = (int64_t)period,
                                                            .sampler = PERF_FILE_SAMPLER});
    struct sample_type type = is_clock ? (struct sample_type){.unit = "nanoseconds"}
                                       : (struct sample_type){.unit = "count"};
    make_name(event->name ? string_table_text(&header->strings, event->name)
                          : text_of(usual_name(attributes)),
              attributes->type == PERF_TYPE_TRACEPOINT, type.name);
    size_t stem = strlen(type.name);
    for (unsigned number = 2; is_taken(collector, type.name) || is_reserved(text_of(type.name));
         number++)
        snprintf(type.name + stem, sizeof type.name - stem, "_%u", number % 100);
    return collector_open_stream(
        collector, (struct sample_stream){.type = type, .period = 1, .sampler = PERF_FILE_SAMPLER});
}
