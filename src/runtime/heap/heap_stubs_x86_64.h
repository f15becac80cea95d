/* See heap_stubs.h. The thunk has put the original function in r11. */
#pragma once

#define UNUSED_HEAP_STUB "int3\n"
/* For a wrapper of six arguments, and for one of seven. */
#define HEAP_STUB(wrapper) "movq %r11, %r9; jmp " wrapper "\n"
#define LONG_HEAP_STUB(wrapper) \
    "pushq %r11; .cfi_adjust_cfa_offset 8\n" \
    "call " wrapper "; popq %r11; .cfi_adjust_cfa_offset -8; ret\n"
