/* What the C and C++ shapes share. The tests take every function named root_* for a root. */
#ifndef SHAPES_H
#define SHAPES_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

/* Being weak, it is not inlined, cloned or folded into its callers. */
#define TRACED __attribute__((weak, noinline))

enum {
    SIDE_STACK_BYTES = 1 << 16
};

struct shape {
    const char *name;
    void (*run)(long count);
};

/* Keeps the call before it from becoming a jump. */
static inline __attribute__((always_inline)) void stay(void)
{
    __asm__ volatile("" ::: "memory");
}

static inline void prepare_coroutine(ucontext_t *context, char *stack, void (*body)(void),
                                     ucontext_t *afterwards)
{
    getcontext(context);
    context->uc_stack.ss_sp = stack;
    context->uc_stack.ss_size = SIDE_STACK_BYTES;
    context->uc_link = afterwards;
    makecontext(context, body, 0);
}

static inline int run_shape(const struct shape *shapes, size_t count, int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0); /* some shapes crash */
    for (size_t i = 0; argc == 3 && i < count; i++) {
        if (strcmp(shapes[i].name, argv[1]) == 0) {
            shapes[i].run(strtol(argv[2], NULL, 10));
            puts("finished");
            return 0;
        }
    }
    fprintf(stderr, "Usage: %s SHAPE COUNT\n", argv[0]);
    return 2;
}

#endif
