/* The address ranges of system libraries, whose calls to each other are not shown. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Only the thread that holds the loader's lock changes it. */
void system_code_add(uint64_t start, uint64_t end);
void system_code_remove(uint64_t start);
void system_code_clear(void);
bool system_code_holds(uint64_t address);
