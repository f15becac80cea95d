/* Recognises a wait for Python's global interpreter lock. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "wire/python.h"

/* Whether the futex is part of a GIL. `holder` is in the process's own PID namespace, or 0. */
bool python_gil_has(const struct python_runtime *runtime, pid_t tid, uint64_t futex,
                    uint32_t *holder);
