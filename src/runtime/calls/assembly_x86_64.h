/* For writing stubs, with their call-frame information. */
#pragma once

#include "runtime/calls/assembly.h"

// clang-format off
#define PUSH(name) "pushq %" #name "; .cfi_adjust_cfa_offset 8\n"
#define POP(name) "popq %" #name "; .cfi_adjust_cfa_offset -8\n"
// clang-format on
