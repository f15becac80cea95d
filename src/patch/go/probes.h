/*
 * Go's probes: how calls are traced in Go.
 *
 * The problem. In C, dwell sees a return by replacing the return address (runtime/calls/shadow.h).
 * Go's runtime looks up every return address in its own tables whenever it scans or moves a stack,
 * and aborts on one that it does not know. Stacks move as they grow, so a frame has no fixed
 * address. And a function whose stack is too small calls morestack and starts again, so a hook on
 * its first instruction would count one call twice.
 *
 * The approach. Leave return addresses alone, and probe both ends of the function: once the stack
 * check has passed, and before each exit. The instructions there move to a thunk, where the probes
 * are put among them, and a jump takes their place. On x86-64:
 *
 *   before                      after              thunk
 *   f: cmp rsp, stackguard      f: jmp ----------> cmp rsp, stackguard
 *      jbe grow                                    jbe grow
 *                                                  call probe (entry)
 *      ...                         ... <---------- jmp back
 *      add rsp, 24                 jmp ----------> add rsp, 24
 *      ret                                         call probe (exit)
 *   grow:                       grow:              ret
 *      call morestack              call morestack
 *      jmp f                       jmp f
 *
 * A probe is a call to the injected library (runtime/injected/go_follow.c), followed by a no-op
 * that encodes where its go_site is. At a probe the function has no frame, so the stack pointer
 * identifies the call. It is kept as an offset from the top of the goroutine's stack, which a move
 * of the stack preserves. Panics and Goexit skip the exit probes, so plan.c also probes the runtime
 * functions that they end in.
 *
 * What must stay true:
 * - The runtime never walks a stack that has a thunk's address on it. A probe calls no Go code, and
 *   the runtime does not preempt at an address that it does not know. A moved call becomes a jump,
 *   with its original return address.
 * - No loop lies wholly in a thunk, or it could never be preempted and would stall the collector.
 * - An instruction that faults gives the same panic as before.
 * - Probes preserve all registers and the flags, and never grow the stack.
 * - Each instruction of a thunk has a step, so that a CPU sample there can be unwound.
 */
#pragma once

#include "patch/go/program.h"

/*
 * Adds probes where its stack check has passed and, unless `exit` is NULL, wherever it is left. Or
 * returns why it cannot.
 */
const char *machine_go_hook(struct plan_builder *plan, struct instruction_reader *reader,
                            const struct go_program *program, const struct go_function *function,
                            const struct go_site *entry, const struct go_site *exit);
