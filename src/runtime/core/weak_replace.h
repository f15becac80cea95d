/* machine_replace for processors that may reorder stores: see "Ordering" in wire/events.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

// NOLINTNEXTLINE(readability-non-const-parameter): the built-in writes there
static inline bool machine_replace(uint64_t *word, uint64_t expected, uint64_t replacement)
{
    return __atomic_compare_exchange_n(word, &expected, replacement, false, __ATOMIC_RELEASE,
                                       __ATOMIC_RELAXED);
}
