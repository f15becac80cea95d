/* The DWARF expressions that call-frame information uses. */
#pragma once

#include <elfutils/libdw.h>

#include "unwind/snapshot.h"

/* False if it needs a register, a byte or an operation that we do not have. */
bool expression_evaluate(const Dwarf_Op *operations, size_t count, const struct snapshot *snapshot,
                         const struct registers *registers, uint64_t frame_address,
                         uint64_t *result);
