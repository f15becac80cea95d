/* For a program whose first argument names the function to run. */
#pragma once

#include <string.h>

struct mode {
    const char *name;
    void (*run)(void);
};

#define MODE(function) \
    { \
        .name = #function, .run = function \
    }

/* A macro, so that the function's caller is main. */
#define RUN_MODE(count, arguments, ...) \
    do { \
        static const struct mode modes[] = {__VA_ARGS__}; \
        for (size_t i = 0; (count) > 1 && i < sizeof modes / sizeof *modes; i++) \
            if (strcmp((arguments)[1], modes[i].name) == 0) \
                return modes[i].run(), 0; \
        return 2; \
    } while (0)
