#pragma once

#include <stdint.h>

#include "wire/processors.h"

#include PROCESSOR_FILE(registers, h)

/* A call leaves its return address in REGISTER_LINK, and not on the stack. */
#define HAS_LINK_REGISTER (CALL_PUSH_SIZE == 0)

typedef uint64_t register_set;

#define REGISTER_BIT(number) (UINT64_C(1) << (number))
#define ALL_REGISTERS (REGISTER_BIT(REGISTER_COUNT) - 1)

enum {
    SMALLEST_PAGE = 4096
};
