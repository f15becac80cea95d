/*
 * Logging by domain, which DWELL_DEBUG=unwind,symbols turns on. While a domain is off, a line costs
 * one test of a bit, and its arguments are not evaluated.
 *
 * To add a domain, give it a value here, a name in debug_log.c, and a row in docs/debugging.md.
 */
#pragma once

#include "base/error.h"

enum debug_domain {
    DEBUG_UNWIND,
    DEBUG_SYMBOLS,
    DEBUG_MODULES,
    DEBUG_PATCH,
    DEBUG_INJECT,
    DEBUG_RINGS,
    DEBUG_WAITS,
    DEBUG_PYTHON,
    DEBUG_DOMAINS,
};

/*
 * Gets each line, from any thread. The line may hold other people's text, so the sink must escape
 * it. The recorder's loop logs too, so the sink must not wait for a reader while that runs.
 */
typedef void debug_sink(const char *line);

/*
 * Turns on the domains in a comma-separated list, or "all". Call it before there are threads. The
 * error names the unknown domains; the known ones are on even then.
 */
MUST_CHECK struct error *debug_log_start(const char *list, debug_sink *sink);

extern unsigned debug_domains_on; /* a bit for each */

static inline bool debug_is_on(enum debug_domain domain)
{
    return __builtin_expect(debug_domains_on >> domain & 1, false);
}

/* Keeps errno. */
#define DEBUG_LOG(domain, ...) (debug_is_on(domain) ? debug_log(domain, __VA_ARGS__) : (void)0)

__attribute__((cold)) void debug_log(enum debug_domain domain, const char *format, ...)
    PRINTF_LIKE(2, 3);
