/*
 * Reads the .eh_frame that a jitdump has for one function: a CIE and an FDE. libdw runs such a
 * table only as part of an ELF file.
 */
#pragma once

#include "unwind/jit_rule.h"

/* For an offset in the function. It gives no rule if the table is empty, or says anything unusual.
 */
struct jit_rule unwind_table_rule(struct text table, uint64_t offset);
