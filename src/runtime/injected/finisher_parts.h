/* What finisher.c shares with its parts for each processor. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "wire/cut_call.h"

#define FINISHER static __attribute__((section(FINISHER_SECTION), cold, noinline))
#define INLINE static inline __attribute__((always_inline))
#define QUOTE(...) #__VA_ARGS__
#define EXPAND_AND_QUOTE(...) QUOTE(__VA_ARGS__)

struct outcome {
    long result;
    bool was_paused;  /* so it may be short again */
    bool was_handled; /* a signal handler has run, which ends the call */
};
