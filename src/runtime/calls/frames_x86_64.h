/* What the stubs and probes save. No vector register is touched before machine_run_on_stack. */
#pragma once

#include "wire/injection.h"

/* The fast paths save only the registers that they use. */
#define FAST_PATH __attribute__((no_caller_saved_registers))

struct stub_frame {
    uint64_t arguments[ARGUMENT_REGISTERS];
    uint64_t scratch[2];
    uint64_t result;
    const char *displaced_code; /* on entry */
    uint64_t return_address;
    uint64_t stack_arguments[];
};

/* Of a probe in Go code. */
struct go_frame {
    uint64_t other_registers[GO_ARGUMENT_REGISTERS - 1];
    uint64_t scratch;
    uint64_t frame_pointer;
    uint64_t flags;
    uint64_t first_register;
    const char *probe;
    uint64_t return_address;
    uint64_t stack_arguments[];
};

/* A probe's call is followed by a no-op, whose 32-bit displacement is the offset to its go_site. */
static inline const struct go_site *machine_go_site(const struct go_frame *frame)
{
    int32_t offset;
    __builtin_memcpy(&offset, frame->probe + GO_PROBE_MARKER_SIZE - sizeof offset, sizeof offset);
    return (const struct go_site *)(frame->probe + GO_PROBE_MARKER_SIZE + offset);
}
