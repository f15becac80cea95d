#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Runs a program from PATH, with no shell, and appends its output. A failure quotes its errors. */
struct error *subprocess_run(const char *const *command, struct text input, struct buffer *output);
