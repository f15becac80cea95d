/* The stubs of heap_wrappers.c, in the order of enum allocator_form. Include it once. */
#pragma once

#include "wire/allocators.h"
#include "wire/processors.h"

_Static_assert(ALLOCATOR_FORMS == 17 && FORM_MMAP == 13 && HEAP_STUB_SIZE == 16,
               "the assembler cannot see these");

#ifdef INJECTED
#define EXPORT_STUBS \
    ".globl " HEAP_STUBS_SYMBOL "; .type " HEAP_STUBS_SYMBOL ", %function; " HEAP_STUBS_SYMBOL ":" \
    "\n"
#else
#define EXPORT_STUBS ""
#endif

// clang-format off
/* HEAP_STUB and its relatives jump to a wrapper, with the original function as its last argument. */
#include PROCESSOR_FILE(heap_stubs, h)
#define STUB(name) ".balign 16\n" HEAP_STUB(#name ".part.1")
#define SHORT_STUB(name) ".balign 16\n" HEAP_STUB(#name ".part.2")

__asm__(".pushsection .text; .balign 16\n"
        ".globl heap_stubs; .hidden heap_stubs; .type heap_stubs, %function\n" EXPORT_STUBS
        "heap_stubs: .cfi_startproc\n"
        UNUSED_HEAP_STUB
        SHORT_STUB(malloc) STUB(memalign) STUB(calloc) STUB(mi_heap_calloc) STUB(posix_memalign)
        STUB(_Znwm) SHORT_STUB(realloc) STUB(reallocarray) STUB(mi_heap_realloc) STUB(xallocx)
        SHORT_STUB(free) STUB(allocator_work)
        ".balign 16\n" LONG_HEAP_STUB("mmap.part.1")
        STUB(munmap) STUB(mremap) STUB(mprotect)
        ".cfi_endproc; .size heap_stubs, . - heap_stubs; .popsection");
// clang-format on
