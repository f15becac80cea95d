#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"
#include "base/hash.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define RUN_TESTS(...) \
    int main(void) \
    { \
        const struct CMUnitTest tests[] = {__VA_ARGS__}; \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    }

/* The same numbers on every run. */
static inline uint64_t random_below(uint64_t limit)
{
    static uint64_t counter;
    return hash_u64(hash_u64(++counter)) % limit;
}

static inline void assert_fails_with(struct error *error, const char *part)
{
    assert_non_null(error);
    if (error && !strstr(error->message, part))
        fail_msg("\"%s\" does not say \"%s\"", error->message, part);
    error_free(error);
}
