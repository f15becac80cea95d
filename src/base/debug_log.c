#include "base/debug_log.h"

#include <errno.h>

#include "base/buffer.h"
#include "base/clock.h"

static const char *const domain_names[DEBUG_DOMAINS] = {
    [DEBUG_UNWIND] = "unwind", [DEBUG_SYMBOLS] = "symbols", [DEBUG_MODULES] = "modules",
    [DEBUG_PATCH] = "patch",   [DEBUG_INJECT] = "inject",   [DEBUG_RINGS] = "rings",
    [DEBUG_WAITS] = "waits",   [DEBUG_PYTHON] = "python",
};

unsigned debug_domains_on;
static debug_sink *write_line;
static int64_t start_ns;

/* A bit for each domain that the name stands for. */
static unsigned domains_named(const char *name)
{
    if (strcmp(name, "all") == 0)
        return (1U << DEBUG_DOMAINS) - 1;
    for (unsigned domain = 0; domain < DEBUG_DOMAINS; domain++)
        if (strcmp(name, domain_names[domain]) == 0)
            return 1U << domain;
    return 0;
}

struct error *debug_log_start(const char *list, debug_sink *sink)
{
    write_line = sink;
    start_ns = monotonic_ns();
    AUTO_FREE char *copy = copy_string(list);
    AUTO_BUFFER struct buffer unknown = {0};
    for (char *rest = copy, *name; (name = strsep(&rest, ", "));) {
        debug_domains_on |= domains_named(name);
        if (*name && !domains_named(name))
            buffer_printf(&unknown, "%s\"%s\"", unknown.count ? " or " : "", name);
    }
    if (!unknown.count)
        return NULL;
    struct error *error = error_new("there is no domain %s; choose from", buffer_string(&unknown));
    for (unsigned domain = 0; domain < DEBUG_DOMAINS; domain++)
        error = error_append(error, " %s,", domain_names[domain]);
    return error_append(error, " or all");
}

void debug_log(enum debug_domain domain, const char *format, ...)
{
    int saved_errno = errno;
    va_list arguments;
    va_start(arguments, format);
    char *message = vformat_string(format, arguments);
    va_end(arguments);
    char *line = format_string("[%s %.3f] %s", domain_names[domain],
                               (double)(monotonic_ns() - start_ns) / SECOND, message);
    write_line(line);
    free(line);
    free(message);
    errno = saved_errno;
}
