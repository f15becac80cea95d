/* Numbers, times and sizes as people type them. */
#pragma once

#include "base/error.h"

struct error *parse_integer(const char *text, int64_t minimum, int64_t maximum, int64_t *value);
struct error *parse_real(const char *text, double *value);
/* "1.5s", "200ms", "1h30m"; a bare number is seconds. */
struct error *parse_duration(const char *text, int64_t *nanoseconds);
/* "4096", "64k", "1MiB": at least a byte, in powers of 1,024. */
struct error *parse_size(const char *text, uint64_t *bytes);
