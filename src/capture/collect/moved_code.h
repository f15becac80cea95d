/*
 * Programs that want their code on huge pages copy it, and put anonymous memory with the same bytes
 * in its place. The kernel tells of that as it tells of a JIT compiler's code, which may equally
 * take the addresses of a library that was unloaded. Only the bytes tell the two apart.
 */
#pragma once

#include "unwind/address_space.h"

/* Gives back to the region's module those of its pages that hold the module's code in `pid`. */
void moved_code_claim(struct address_space *space, pid_t pid, struct code_region region);
