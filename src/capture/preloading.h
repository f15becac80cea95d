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
};

enum preload_obstacle preloading_obstacle(const char *command);
enum preload_obstacle preloading_obstacle_of(const struct elf_file *file);
/* Such as "is statically linked"; NULL for none. */
const char *preloading_obstacle_text(enum preload_obstacle obstacle);
/* A preloaded library could not follow its calls, even where it can be loaded. */
bool preloading_is_go(const char *command);
/* One of dwell's own. The path is to free. */
struct error *find_private_library(const char *name, char **path);
/* "LD_PRELOAD=…" with the library of this name first. To free. */
struct error *preloading_variable(const char *library_name, char **variable);
