#include "recording/truncation.h"

const struct truncation_text truncation_texts[TRUNCATIONS] = {
    [TRUNCATED_NO_REGISTERS] = {.tag = "no_registers",
                                .reason =
                                    "the thread was starting or ending, and had no registers"},
    [TRUNCATED_PAST_COPY] =
        {.tag = "past_copy",
         .reason = "the stack was too large to copy, and its callers could not be proved",
         .remedy = "--sampler=timer copies more"},
    [TRUNCATED_UNTOUCHED_PAGE] =
        {.tag = "untouched_page",
         .reason = "the kernel's copy ended at a page that the program had not used",
         .remedy = "--sampler=timer copies through those"},
    [TRUNCATED_NO_FILE] = {.tag = "generated_code",
                           .reason = "it ran code that no file holds, such as a JIT's"},
    [TRUNCATED_UNREADABLE_FILE] = {.tag = "unreadable_file",
                                   .reason = "a binary could not be read",
                                   .remedy = "run dwell as a user who can read it"},
    [TRUNCATED_NO_RULE] =
        {.tag = "no_unwind_table",
         .reason = "some code has no unwind table, and its frame could not be worked out",
         .remedy = "build it with -fasynchronous-unwind-tables"},
    [TRUNCATED_NO_CALL] = {.tag = "no_caller",
                           .reason =
                               "it reached the base of a coroutine, or an unwind table is wrong"},
    [TRUNCATED_LOST_REGISTER] = {.tag = "lost_register",
                                 .reason = "an unwind table needs a value that the sample lacks",
                                 .remedy = "try --sampler=timer"},
    [TRUNCATED_OTHER_STACK] = {.tag = "other_stack",
                               .reason =
                                   "its callers are on another stack, as below a signal stack"},
    [TRUNCATED_SWITCHING] = {.tag = "switching_stacks",
                             .reason = "the thread was half-way between two stacks"},
    [TRUNCATED_UNREADABLE_PROCESS] = {.tag = "unreadable_process",
                                      .reason =
                                          "the process had ended, or does not let dwell read it",
                                      .remedy = "if it is not dumpable, run dwell as root"},
    [TRUNCATED_MODULES_UNKNOWN] = {.tag = "libraries_unknown",
                                   .reason =
                                       "dwell had missed a change in the process's libraries"},
    [TRUNCATED_TOO_DEEP] = {.tag = "too_deep", .reason = "it has more than 60,000 frames"},
    [TRUNCATED_GO_GROWING] =
        {.tag = "go_stack_growth",
         .reason = "Go was growing a goroutine's stack, and kept no frame pointer to it",
         .remedy = "Go's own profiler (runtime/pprof) has those callers"},
    [TRUNCATED_GO_PROFILE] = {.tag = "go_profile_depth",
                              .reason = "Go's heap profile keeps no more frames",
                              .remedy = "from Go 1.23, GODEBUG=profstackdepth=N keeps more"},
    [TRUNCATED_BY_TOOL] = {.tag = "tool_depth",
                           .reason = "Go's tracer or the kernel keeps no more frames"},
};
