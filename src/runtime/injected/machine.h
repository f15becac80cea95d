/* The processor's part in the injected library. */
#pragma once

#include "runtime/calls/machine.h"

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

/* The functions that the recorder has a thread call, and their stack. `stub` makes one's entry. */
#define DEFINE_ERRANDS(stub) \
    __asm__(".local recorder_stack; .comm recorder_stack, 4096, 16"); \
    stub(CONNECT_SYMBOL, "injected_connect"); \
    stub(DISCONNECT_SYMBOL, "injected_disconnect"); \
    stub(HAS_STUBS_IN_USE_SYMBOL, "injected_has_stubs_in_use"); \
    stub(MAP_AREAS_SYMBOL, "injected_map_areas"); \
    stub(UNMAP_AREAS_SYMBOL, "injected_unmap_areas")
