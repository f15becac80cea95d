/* The stubs of heap_wrappers.c, in the order of enum allocator_form. Include it once. */
#pragma once

#include "wire/allocators.h"

_Static_assert(ALLOCATOR_FORMS == 17 && FORM_MMAP == 13 && HEAP_STUB_SIZE == 16,
               "the assembler cannot see these");

#ifdef INJECTED
#define EXPORT_STUBS \
    ".globl " HEAP_STUBS_SYMBOL "; .type " HEAP_STUBS_SYMBOL ", @function; " HEAP_STUBS_SYMBOL ":" \
    "\n"
#else
#define EXPORT_STUBS ""
#endif

/* The thunk has put the original function in r11. r9 is the sixth argument. */
#define STUB(name) ".balign 16; movq %r11, %r9; jmp " #name ".part.1\n"
#define SHORT_STUB(name) ".balign 16; movq %r11, %r9; jmp " #name ".part.2\n"

// clang-format off
__asm__(".pushsection .text; .balign 16\n"
        ".globl heap_stubs; .hidden heap_stubs; .type heap_stubs, @function\n" EXPORT_STUBS
        "heap_stubs: .cfi_startproc\n"
        "int3\n"
        SHORT_STUB(malloc) STUB(memalign) STUB(calloc) STUB(mi_heap_calloc) STUB(posix_memalign)
        STUB(_Znwm) SHORT_STUB(realloc) STUB(reallocarray) STUB(mi_heap_realloc) STUB(xallocx)
        SHORT_STUB(free) STUB(allocator_work)
        ".balign 16; pushq %r11; .cfi_adjust_cfa_offset 8\n"
        "call mmap.part.1; popq %r11; .cfi_adjust_cfa_offset -8; ret\n"
        STUB(munmap) STUB(mremap) STUB(mprotect)
        ".cfi_endproc; .size heap_stubs, . - heap_stubs; .popsection");
// clang-format on
