/*
 * Turns events' times into nanoseconds since the recording's start. Ticks go by straight lines
 * between readings of both clocks: one rising function for all threads, so it adds no
 * contradiction, and it follows the kernel's clock, which the samples have, as that is slewed.
 */
#pragma once

#include "base/vector.h"

struct clock_line {
    uint64_t start; /* in the events' unit */
    uint64_t length;
    int64_t start_ns;
    uint64_t slope; /* nanoseconds for 2^32 of them */
};

struct event_clock {
    bool uses_ticks;
    int64_t origin_ns;
    VECTOR(struct clock_reading {
        uint64_t ticks;
        int64_t time_ns;
    }) readings;
    struct clock_line line; /* the last that was used */
};

/* Whether the kernel itself tells time by the processor's counter. */
bool event_clock_trusts_ticks(void);
void event_clock_init(struct event_clock *clock, bool uses_ticks, int64_t origin_ns);
/* Returns the present. Times up to this one can be converted exactly. */
int64_t event_clock_read(struct event_clock *clock);
/* Whether the events' clock has yet to reach this time. */
bool event_clock_is_future(const struct event_clock *clock, uint64_t time);
int64_t event_clock_convert_far(struct event_clock *clock, uint64_t time);
void event_clock_deinit(struct event_clock *clock);

static inline bool clock_line_covers(const struct clock_line *line, uint64_t time)
{
    return time - line->start < line->length;
}

static inline int64_t clock_line_convert(const struct clock_line *line, uint64_t time)
{
    return line->start_ns + (int64_t)((unsigned __int128)(time - line->start) * line->slope >> 32);
}

static inline int64_t event_clock_convert(struct event_clock *clock, uint64_t time)
{
    return clock_line_covers(&clock->line, time) ? clock_line_convert(&clock->line, time)
                                                 : event_clock_convert_far(clock, time);
}
