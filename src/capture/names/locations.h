/* Gives a chunk's locations their functions and lines: see frame_kind.h. */
#pragma once

#include "recording/chunk.h"
#include "unwind/module.h"

/*
 * `modules` are beside the chunk's. It is slow the first time that it meets one, and any thread may
 * call it. What it finds wrong goes into the chunk's notices and `warnings`, unless that is NULL.
 */
void locations_name(struct chunk *chunk, struct module *const *modules, struct warnings *warnings);
