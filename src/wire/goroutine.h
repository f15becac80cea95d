/*
 * cgo runs C code on the thread's own stack, while its Go callers are on the goroutine's. So a
 * sample of such code carries copies of both.
 */
#pragma once

#include <stdint.h>

#define GOROUTINE_COPY_CHECK UINT64_C(0x676f726f7574696e)

/*
 * A trailer. The sample holds the thread's stack, `size` bytes of the goroutine's, and then this.
 */
struct goroutine_copy {
    uint64_t sp;    /* as runtime.asmcgocall left it */
    uint64_t size;  /* from there up */
    uint64_t link;  /* the address where asmcgocall saved the stack depth and the g pointer */
    uint64_t check; /* GOROUTINE_COPY_CHECK ^ link */
};
