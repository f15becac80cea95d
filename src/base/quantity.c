#include "base/quantity.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"

struct error *parse_integer(const char *text, int64_t minimum, int64_t maximum, int64_t *value)
{
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (end == text || *end)
        return error_new("\"%s\" is not a whole number", text);
    if (errno || number < minimum || number > maximum)
        return error_new("%s is not between %" PRId64 " and %" PRId64, text, minimum, maximum);
    *value = number;
    return NULL;
}

struct error *parse_real(const char *text, double *value)
{
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end || !isfinite(number))
        return error_new("\"%s\" is not a number", text);
    *value = number;
    return NULL;
}

static int64_t time_unit(struct text name)
{
    static const struct {
        const char *name;
        int64_t nanoseconds;
    } units[] = {
        {"ns", 1},          {"us", MICROSECOND},  {"ms", MILLISECOND},  {"s", SECOND},
        {"m", 60 * SECOND}, {"min", 60 * SECOND}, {"h", 3600 * SECOND}, {"d", 86400 * SECOND},
    };
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (text_is(name, units[i].name))
            return units[i].nanoseconds;
    return 0;
}

struct error *parse_duration(const char *text, int64_t *nanoseconds)
{
    double total = 0;
    const char *at = text;
    do {
        char *end;
        double number = strtod(at, &end);
        bool is_number = end > at && (isdigit((unsigned char)*at) || *at == '.');
        struct text name = {end, strcspn(end, "0123456789.")};
        int64_t unit = at == text && !*end ? SECOND : time_unit(name);
        if (!is_number || !unit)
            return error_new("\"%s\" is not a time such as 30s, 500ms or 1m30s", text);
        total += number * (double)unit;
        at = text_end(name);
    } while (*at);
    if (total > 4e18)
        return error_new("%s is too long a time", text);
    *nanoseconds = llround(total);
    return NULL;
}

struct error *parse_size(const char *text, uint64_t *bytes)
{
    static const char prefixes[] = "kmg";
    char *unit;
    uint64_t number = strtoull(text, &unit, 10);
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    unsigned shift = prefix ? 10 * (unsigned)(prefix - prefixes + 1) : 0;
    unit += prefix ? 1 + (unit[1] == 'i') : 0;
    if (!isdigit((unsigned char)*text) || (*unit && strcasecmp(unit, "b") != 0) || !number ||
        number > (UINT64_C(1) << 40) >> shift)
        return error_new("\"%s\" is not a size such as 4096, 64k or 1M, from 1 to 1024G", text);
    *bytes = number << shift;
    return NULL;
}
