/*
 * Of a blocked thread the kernel tells only the stack pointer and the program counter. If its
 * innermost function has the return address in a link register, that has to be worked out.
 *
 * The caller, P, has saved its own return address on the stack. So each return address up the stack
 * is tried: the call before it names a function, which is P if it has a call that leads to the
 * innermost function, and if at that call it keeps its return address in just that word.
 */
#pragma once

#include "unwind/walk.h"

enum link_finding {
    LINK_NOT_FOUND,
    LINK_FOUND,  /* the walk has the register now */
    LINK_PASSED, /* P was called through a pointer. It is added as unknown, and has been left */
};

bool lacks_link(const struct walk *walk, const struct unwind_rule *rule);
enum link_finding find_link(struct walk *walk, const struct unwind_rule *rule);
