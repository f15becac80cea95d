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
    {SIZE, true, "B", 1, {"b", "byte"}},
    {SIZE, false, "kB", 0x1p10, {"kb", "kbyte", "kilobyte"}},
    {SIZE, false, "MB", 0x1p20, {"mb", "mbyte", "megabyte"}},
    {SIZE, false, "GB", 0x1p30, {"gb", "gbyte", "gigabyte"}},
    {SIZE, false, "TB", 0x1p40, {"tb", "tbyte", "terabyte"}},
    {SIZE, false, "PB", 0x1p50, {"pb", "pbyte", "petabyte"}},
    {TIME, false, "ns", 1, {"ns", "nanosecond"}},
    {TIME, false, "us", 1e3, {"us", "microsecond", "μs"}},
    {TIME, false, "ms", 1e6, {"ms", "millisecond"}},
    {TIME, true, "s", 1e9, {"s", "sec", "second"}},
    {TIME, false, "hrs", 3600e9, {"hour", "hr"}},
    {COMPUTE, false, "n*GCU", 1e-9, {"nanogcu"}},
    {COMPUTE, false, "u*GCU", 1e-6, {"microgcu"}},
    {COMPUTE, false, "m*GCU", 1e-3, {"milligcu"}},
    {COMPUTE, true, "GCU", 1, {"gcu"}},
    {COMPUTE, false, "k*GCU", 1e3, {"kilogcu"}},
    {COMPUTE, false, "M*GCU", 1e6, {"megagcu"}},
    {COMPUTE, false, "G*GCU", 1e9, {"gigagcu"}},
    {COMPUTE, false, "T*GCU", 1e12, {"teragcu"}},
    {COMPUTE, false, "P*GCU", 1e15, {"petagcu"}},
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
    bool says_nothing = is_automatic(to) || strcmp(to, "count") == 0 || strcmp(to, "sample") == 0 ||
                        strcmp(to, "unit") == 0;
    return (struct scaled){(double)value, says_nothing ? "" : to};
}

bool units_convertible(const char *a, const char *b)
{
    const struct unit *first = find_unit(a);
    const struct unit *second = find_unit(b);
    return strcmp(a, b) == 0 || (first && second && first->dimension == second->dimension);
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
