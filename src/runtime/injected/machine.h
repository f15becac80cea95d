/* The processor's part in the injected library. */
#pragma once

#include "wire/injection.h"

/* What a probe in Go code pushes. */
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

#pragma GCC visibility push(hidden)
/* The stubs call these. */
void go_probe(const struct go_frame *frame);
uint64_t injected_connect(long descriptor);
uint64_t injected_disconnect(void);
uint64_t injected_has_stubs_in_use(void);
long injected_end_errand(long result);
long injected_map_areas(size_t count);
long injected_unmap_areas(size_t count);
/* Counts the probes that had too little of their goroutine's stack left to run on. */
extern _Atomic uint64_t *skipped_probes;
#pragma GCC visibility pop

#if defined(__x86_64__)
/* A probe's call is followed by a no-op, whose 32-bit displacement is the offset to its go_site. */
static inline const struct go_site *machine_go_site(const struct go_frame *frame)
{
    int32_t offset;
    __builtin_memcpy(&offset, frame->probe + GO_PROBE_MARKER_SIZE - sizeof offset, sizeof offset);
    return (const struct go_site *)(frame->probe + GO_PROBE_MARKER_SIZE + offset);
}
#endif
