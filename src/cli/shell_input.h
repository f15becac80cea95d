/* The shell's lines: edited, with history and completion, on a terminal; plain from a pipe. */
#pragma once

#include "base/vector.h"

typedef VECTOR(const char *) word_vector;

/* The first word of a line completes to one of `commands`, and the others to one of `names`. */
void shell_input_start(const word_vector *commands, const word_vector *names);
/* To free; NULL at the end of the input. */
char *shell_input_line(void);
