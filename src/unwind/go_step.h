/*
 * What the steps out of Go's frames share, whichever the processor.
 *
 * On one stack, the function table gives each frame's size. But the runtime moves between a
 * goroutine's stack, the thread's own (g0) and a signal stack, and a sample copies only the one in
 * use. The callers on the others come from what was taken at the same moment: the kernel's chain of
 * frame pointers, or the runtime library's copy of the goroutine (wire/goroutine.h). Nothing is
 * read later, because by then a goroutine's stack has been reused.
 */
#pragma once

#include "unwind/go_rule.h"
#include "unwind/walk.h"

/* The function of the frame `depth` below the current one. Its name is empty if it is not Go's. */
struct go_function go_function_below(const struct walk *walk, size_t depth);
bool go_is_below(const struct walk *walk, size_t depth, const char *name);
/* With no module if the address is not in a file that can be read. */
struct code_frame go_locate(const struct walk *walk, uint64_t address);
/* The entry of the Go function that is called directly just before the return address. */
struct code_frame go_called_function(const struct walk *walk, uint64_t return_address);
/* At systemstack, the entry of the function that has called it; with no module if unknown. */
struct code_frame go_owner_of_closure(const struct walk *walk);
/* At asmcgocall, moves to the goroutine's stack if the sample has that too. */
bool go_enter_goroutine_copy(struct walk *walk);
/*
 * At morestack, adds the function whose stack is growing, and its caller. True if the frame pointer
 * is still that caller's, as on x86-64 until Go 1.21. Otherwise the sample has no more callers.
 */
bool go_add_growing_call(struct walk *walk, bool keeps_frame_pointer);
