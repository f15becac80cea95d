/*
 * Asks a HotSpot JVM for the map of its code, as `jcmd PID Compiler.perfmap` does.
 *
 * The JVM starts listening on a socket when it gets SIGQUIT and finds a certain file. But without
 * its handler that signal kills it, and with attaching disabled it prints every thread's stack. So
 * the JVM's own flags and threads are checked first, and the signal is sent once at most.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "unwind/address_space.h"

struct jvm_flags {
    bool are_known;
    bool preserves_frame_pointer;
    bool disables_attach;
    bool reduces_signals;
};

/* `library` is libjvm.so. The JVM must have got as far as running Java. */
struct jvm_flags jvm_read_flags(pid_t pid, const struct code_region *library);

/* Set all but the last. */
struct jvm {
    pid_t pid;
    pid_t inner_pid;
    int temporary_folder; /* its /tmp */
    struct jvm_flags flags;
    bool was_signalled;
};

/* Leaves `map` empty, with no error, if the JVM is not ready yet or has ended. It can be slow. */
struct error *jvm_ask_for_map(struct jvm *jvm, struct buffer *map);
