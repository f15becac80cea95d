/* Where a paused process will resume, other than by a return. The code there must not change. */
#pragma once

#include "capture/inject/tracee.h"
#include "patch/go/program.h"

typedef VECTOR(struct occupied_address { uint64_t address; }) occupied_vector;

/* Sorted. `go` may be NULL. */
void occupied_list(const struct tracee *tracee, const struct go_program *go, uint64_t go_bias,
                   occupied_vector *occupied);

static inline bool occupied_within(const occupied_vector *occupied, uint64_t start, uint64_t end)
{
    size_t after = vector_upper_bound(occupied, address, end - 1);
    return after && occupied->items[after - 1].address >= start;
}
