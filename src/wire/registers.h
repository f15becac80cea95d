#pragma once

#include <stdint.h>

#if defined(__x86_64__)
#include "wire/registers_x86_64.h"
#elif defined(__aarch64__)
#include "wire/registers_aarch64.h"
#endif

/* A call leaves its return address in REGISTER_LINK, and not on the stack. */
#define HAS_LINK_REGISTER (CALL_PUSH_SIZE == 0)

typedef uint64_t register_set;

#define REGISTER_BIT(number) (UINT64_C(1) << (number))
#define ALL_REGISTERS (REGISTER_BIT(REGISTER_COUNT) - 1)

enum {
    SMALLEST_PAGE = 4096
};
