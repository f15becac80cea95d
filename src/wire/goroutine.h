/* The stack of the goroutine that called the C code in a sample, which the runtime copies too. */
#pragma once

#include <stdint.h>

#define GOROUTINE_COPY_CHECK UINT64_C(0x676f726f7574696e)

/* It ends a copy of a whole thread's stack, and the `size` bytes before it are the goroutine's. */
struct goroutine_copy {
    uint64_t sp;    /* as runtime.asmcgocall left it */
    uint64_t size;  /* from there up */
    uint64_t link;  /* where that function's frame says which goroutine it left */
    uint64_t check; /* GOROUTINE_COPY_CHECK ^ link */
};
