/* Getting dwell's library into a program. */
#pragma once

#include "symbols/elf_file.h"

/* Why a program cannot be given a preloaded library. */
enum preload_obstacle {
    OBSTACLE_NONE,
    OBSTACLE_FOREIGN,
    OBSTACLE_STATIC,
    OBSTACLE_STATIC_GO,
    OBSTACLE_PRIVILEGED,
    OBSTACLE_32_BIT,
    OBSTACLE_MUSL,
    OBSTACLE_OLD_GLIBC,
};

#ifdef PORTABLE
#define OLDEST_GLIBC "2.28"
#else
#define OLDEST_GLIBC "2.35"
#endif

/* Whether it is one that the gate deals with: the program runs on, without the library. */
static inline bool obstacle_is_loader(enum preload_obstacle obstacle)
{
    return obstacle == OBSTACLE_32_BIT || obstacle == OBSTACLE_MUSL ||
           obstacle == OBSTACLE_OLD_GLIBC;
}

/* As execvp will find it. False for a script. Deinitialise the file either way. */
bool preloading_open_program(struct elf_file *file, const char *command);
enum preload_obstacle preloading_obstacle(const char *command);
enum preload_obstacle preloading_obstacle_of(const struct elf_file *file);
/* Such as "is statically linked"; NULL for none. */
const char *preloading_obstacle_text(enum preload_obstacle obstacle);
/* A preloaded library could not follow its calls, even where it can be loaded. */
bool preloading_is_go(const char *command);
/* One of dwell's own. The path is to free. */
struct error *find_private_library(const char *name, char **path);
/* "LD_PRELOAD=…" with the gate to such a library first. To free. */
struct error *preloading_variable(bool with_heap, bool with_calls, char **variable);
