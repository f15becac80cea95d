/* What the stubs and probes save. No vector register is touched before machine_run_on_stack. */
#pragma once

#include "wire/injection.h"

/* The stubs have saved all that a C function may change. */
#define FAST_PATH

/*
 * The link register is saved just below the caller's stack pointer. That address stands for the
 * call in the shadow stack, as on a processor whose calls push their return address.
 */
struct stub_frame {
    uint64_t arguments[ARGUMENT_REGISTERS];
    uint64_t scratch[9]; /* x8 to x15, and x18 */
    uint64_t result;
    const char *displaced_code; /* on entry */
    uint64_t return_address;
    uint64_t stack_arguments[];
};

/* Of a probe in Go code. */
struct go_frame {
    uint64_t first_register;
    uint64_t other_registers[GO_ARGUMENT_REGISTERS - 1];
    uint64_t scratch[3];
    uint64_t flags;
    uint64_t frame_pointer;
    const char *probe;
    /* The thunk has pushed these. */
    uint64_t return_address;
    uint64_t skipped[1 + RED_ZONE_SIZE / sizeof(uint64_t)];
    uint64_t callers_return_address;
    uint64_t stack_arguments[];
};

/* A probe's call is followed by a no-op, `adr xzr, site`. */
static inline const struct go_site *machine_go_site(const struct go_frame *frame)
{
    int32_t words = (int32_t)(*(const uint32_t *)frame->probe << 8) >> 13;
    return (const struct go_site *)((const uint32_t *)frame->probe + words);
}
