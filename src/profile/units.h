/* Units of measure, converted and printed as pprof does it. */
#pragma once

#include "base/memory.h"

/* The unit of counts that have decimals. They are shown as whole counts are. */
#define MILLIONTHS "millionths"

enum {
    MILLION = 1000000
};

struct scaled {
    double value;
    const char *unit; /* static, or the `to` that was passed */
};

/* Returned by value, so that several can be arguments of one printf. */
struct figure {
    char text[96];
};

/* value * factor, rounded towards zero and kept in range. */
int64_t scale_value(int64_t value, double factor);
/* `to` may be "auto" or "minimum", for the largest unit in which the value is at least 1. */
struct scaled unit_scale(int64_t value, const char *from, const char *to);
bool units_convertible(const char *a, const char *b);
/* "1.50MB". Exact when nothing has to be divided. */
struct figure format_value(int64_t value, const char *from, const char *to);
/* "1.500000000", to the nanosecond. */
struct figure format_seconds(int64_t nanoseconds);
/* Six characters, such as " 7.64%". */
struct figure format_percent(int64_t value, int64_t total);
