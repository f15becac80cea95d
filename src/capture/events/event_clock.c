#include "capture/events/event_clock.h"

#include "base/clock.h"
#include "base/file.h"
#include "wire/ticks.h"

enum {
    KEPT_READINGS = 1 << 14,
    READING_ATTEMPTS = 3
};

/* Far from any real time, and within what a recording may hold. */
#define MAX_TIME (INT64_MAX / 4)

bool event_clock_trusts_ticks(void)
{
    AUTO_BUFFER struct buffer source = {0};
    return read_file("/sys/devices/system/clocksource/clocksource0/current_clocksource", 256,
                     &source) &&
           text_is(buffer_text(&source), TICKS_CLOCK_SOURCE "\n");
}

void event_clock_init(struct event_clock *clock, bool uses_ticks, int64_t origin_ns)
{
    *clock = (struct event_clock){.uses_ticks = uses_ticks, .origin_ns = origin_ns};
    if (uses_ticks)
        event_clock_read(clock);
    else
        clock->line = (struct clock_line){
            .length = MAX_TIME, .start_ns = -origin_ns, .slope = UINT64_C(1) << 32};
}

int64_t event_clock_read(struct event_clock *clock)
{
    if (!clock->uses_ticks)
        return monotonic_ns() - clock->origin_ns;
    struct clock_reading best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int attempt = 0; attempt < READING_ATTEMPTS; attempt++) {
        uint64_t before = ticks_now_in_order();
        int64_t time_ns = monotonic_ns() - clock->origin_ns;
        uint64_t width = ticks_now_in_order() - before;
        if (width < narrowest)
            best = (struct clock_reading){.ticks = before + width / 2, .time_ns = time_ns};
        narrowest = LESSER(narrowest, width);
    }
    if (clock->readings.count == 2 * KEPT_READINGS) {
        clock->readings.count = KEPT_READINGS;
        memcpy(clock->readings.items, clock->readings.items + KEPT_READINGS,
               KEPT_READINGS * sizeof best);
    }
    if (!clock->readings.count || best.ticks > vector_last(&clock->readings).ticks)
        vector_push(&clock->readings, best);
    return best.time_ns;
}

bool event_clock_is_future(const struct event_clock *clock, uint64_t time)
{
    return time > (clock->uses_ticks ? ticks_now_in_order() : (uint64_t)monotonic_ns());
}

static struct clock_line line_between(struct clock_reading from, struct clock_reading to)
{
    uint64_t length = to.ticks - from.ticks;
    unsigned __int128 rise = (unsigned __int128)(uint64_t)(to.time_ns - from.time_ns) << 32;
    return (struct clock_line){.start = from.ticks,
                               .length = length,
                               .start_ns = from.time_ns,
                               .slope = length ? (uint64_t)(rise / length) : 0};
}

int64_t event_clock_convert_far(struct event_clock *clock, uint64_t time)
{
    if (!clock->uses_ticks)
        return (int64_t)time < 0 ? GREATER((int64_t)time, -MAX_TIME) - clock->origin_ns : MAX_TIME;
    const struct clock_reading *readings = clock->readings.items;
    size_t after = vector_upper_bound(&clock->readings, ticks, time);
    if (after && after < clock->readings.count) {
        clock->line = line_between(readings[after - 1], readings[after]);
        return clock_line_convert(&clock->line, time);
    }
    struct clock_reading nearest = after ? vector_last(&clock->readings) : readings[0];
    __int128 distance = (int64_t)(time - nearest.ticks);
    __int128 time_ns =
        nearest.time_ns +
        (distance * line_between(readings[0], vector_last(&clock->readings)).slope >> 32);
    return (int64_t)GREATER(LESSER(time_ns, MAX_TIME), -MAX_TIME);
}

void event_clock_deinit(struct event_clock *clock)
{
    vector_free(&clock->readings);
}
