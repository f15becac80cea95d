#include "profile/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum dimension {
    SIZE,
    TIME,
    COMPUTE
};

struct unit {
    enum dimension dimension;
    bool is_default;
    const char *symbol;
    double factor;
    const char *names[3];
};

static const struct unit units[] = {
    {.dimension = SIZE, .is_default = true, .symbol = "B", .factor = 1, .names = {"b", "byte"}},
    {.dimension = SIZE, .symbol = "kB", .factor = 0x1p10, .names = {"kb", "kbyte", "kilobyte"}},
    {.dimension = SIZE, .symbol = "MB", .factor = 0x1p20, .names = {"mb", "mbyte", "megabyte"}},
    {.dimension = SIZE, .symbol = "GB", .factor = 0x1p30, .names = {"gb", "gbyte", "gigabyte"}},
    {.dimension = SIZE, .symbol = "TB", .factor = 0x1p40, .names = {"tb", "tbyte", "terabyte"}},
    {.dimension = SIZE, .symbol = "PB", .factor = 0x1p50, .names = {"pb", "pbyte", "petabyte"}},
    {.dimension = TIME, .symbol = "ns", .factor = 1, .names = {"ns", "nanosecond"}},
    {.dimension = TIME, .symbol = "us", .factor = 1e3, .names = {"us", "microsecond", "μs"}},
    {.dimension = TIME, .symbol = "ms", .factor = 1e6, .names = {"ms", "millisecond"}},
    {.dimension = TIME,
     .is_default = true,
     .symbol = "s",
     .factor = 1e9,
     .names = {"s", "sec", "second"}},
    {.dimension = TIME, .symbol = "hrs", .factor = 3600e9, .names = {"hour", "hr"}},
    {.dimension = COMPUTE, .symbol = "n*GCU", .factor = 1e-9, .names = {"nanogcu"}},
    {.dimension = COMPUTE, .symbol = "u*GCU", .factor = 1e-6, .names = {"microgcu"}},
    {.dimension = COMPUTE, .symbol = "m*GCU", .factor = 1e-3, .names = {"milligcu"}},
    {.dimension = COMPUTE, .is_default = true, .symbol = "GCU", .factor = 1, .names = {"gcu"}},
    {.dimension = COMPUTE, .symbol = "k*GCU", .factor = 1e3, .names = {"kilogcu"}},
    {.dimension = COMPUTE, .symbol = "M*GCU", .factor = 1e6, .names = {"megagcu"}},
    {.dimension = COMPUTE, .symbol = "G*GCU", .factor = 1e9, .names = {"gigagcu"}},
    {.dimension = COMPUTE, .symbol = "T*GCU", .factor = 1e12, .names = {"teragcu"}},
    {.dimension = COMPUTE, .symbol = "P*GCU", .factor = 1e15, .names = {"petagcu"}},
};

int64_t scale_value(int64_t value, double factor)
{
    double scaled = (double)value * factor;
    if (factor == 1)
        return value;
    if (!(fabs(scaled) < 0x1p63))
        return scaled > 0 ? INT64_MAX : -INT64_MAX;
    return (int64_t)scaled;
}

static const struct unit *find_unit(const char *name)
{
    size_t length = strlen(name);
    bool is_plural = length > 2 && (name[length - 1] == 's' || name[length - 1] == 'S');
    for (const struct unit *unit = units; unit < units + COUNT_OF(units); unit++) {
        for (size_t i = 0; i < COUNT_OF(unit->names) && unit->names[i]; i++) {
            size_t known = strlen(unit->names[i]);
            if ((known == length || (is_plural && known == length - 1)) &&
                strncasecmp(name, unit->names[i], known) == 0)
                return unit;
        }
    }
    return NULL;
}

static bool is_automatic(const char *unit)
{
    return strcmp(unit, "auto") == 0 || strcmp(unit, "minimum") == 0;
}

static const struct unit *choose_unit(const struct unit *from, int64_t value, const char *to)
{
    const struct unit *chosen = find_unit(to);
    if (chosen && chosen->dimension == from->dimension)
        return chosen;
    const struct unit *fitting = NULL;
    for (const struct unit *unit = units; unit < units + COUNT_OF(units); unit++) {
        if (unit->dimension != from->dimension)
            continue;
        if (unit->is_default)
            chosen = unit;
        if (fabs((double)value) * from->factor / unit->factor >= 1)
            fitting = unit;
    }
    return fitting && is_automatic(to) ? fitting : chosen;
}

struct scaled unit_scale(int64_t value, const char *from, const char *to)
{
    const struct unit *source = find_unit(from);
    if (source) {
        const struct unit *target = choose_unit(source, value, to);
        return (struct scaled){(double)value * source->factor / target->factor, target->symbol};
    }
    bool is_from_parts = strcmp(from, MILLIONTHS) == 0;
    if (strcmp(to, MILLIONTHS) == 0)
        return (struct scaled){(double)value * (is_from_parts ? 1 : MILLION), to};
    bool says_nothing = is_automatic(to) || strcmp(to, "count") == 0 || strcmp(to, "sample") == 0 ||
                        strcmp(to, "unit") == 0;
    return (struct scaled){(double)value / (is_from_parts ? MILLION : 1), says_nothing ? "" : to};
}

static bool is_count(const char *unit)
{
    return strcmp(unit, "count") == 0 || strcmp(unit, MILLIONTHS) == 0;
}

bool units_convertible(const char *a, const char *b)
{
    const struct unit *first = find_unit(a);
    const struct unit *second = find_unit(b);
    return strcmp(a, b) == 0 || (is_count(a) && is_count(b)) ||
           (first && second && first->dimension == second->dimension);
}

struct figure format_value(int64_t value, const char *from, const char *to)
{
    struct figure figure;
    struct scaled scaled = unit_scale(value, from, to);
    int length = scaled.value == (double)value
                     ? snprintf(figure.text, sizeof figure.text, "%" PRId64 ".00", value)
                     : snprintf(figure.text, sizeof figure.text, "%.2f", scaled.value);
    if (strcmp(figure.text + length - 3, ".00") == 0)
        figure.text[length -= 3] = '\0';
    if (strcmp(figure.text, "0") == 0 || strcmp(figure.text, "-0") == 0)
        return (struct figure){"0"};
    snprintf(figure.text + length, sizeof figure.text - (size_t)length, "%s", scaled.unit);
    return figure;
}

struct figure format_percent(int64_t value, int64_t total)
{
    struct figure figure = {"  100%"};
    double percent = total ? fabs((double)value / (double)total) * 100 : 0;
    if (percent < 99.95 || percent > 100.05)
        snprintf(figure.text, sizeof figure.text, percent >= 1 ? "%5.2f%%" : "%5.2g%%", percent);
    return figure;
}

struct figure format_seconds(int64_t nanoseconds)
{
    struct figure figure;
    lldiv_t parts = lldiv(nanoseconds, 1000000000);
    snprintf(figure.text, sizeof figure.text, "%s%lld.%09lld", nanoseconds < 0 ? "-" : "",
             llabs(parts.quot), llabs(parts.rem));
    return figure;
}
