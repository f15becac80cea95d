/*
 * What the shared code needs from its host, the library that it is linked into.
 *
 * core/, heap/ and calls/ are built into several libraries. Where those must behave differently,
 * the shared code calls a function declared here, and each host defines it. The linker makes the
 * choice, so it is a direct call, and a host that lacks one fails to link.
 */
#pragma once

#include "runtime/core/machine.h"

/* Defined by both preload/ and injected/: */

/* Whether the recorder has missed a dlopen or dlclose, and would give addresses the wrong names. */
bool host_modules_are_stale(void);
/* Has this thread's memory released when it exits, even if we did not see it being created. */
void host_watch_thread_exit(void);
/*
 * Connects to the recorder, the first time. Other libraries' constructors may run before ours, so
 * each wrapper that they can reach calls this. False if this process is not being recorded.
 */
bool host_start(void);
/* False until startup has got far enough to find the environment, or until all hooks are in. */
bool host_has_started(void);

/* Defined by preload/ only: */

/* The program is about to install a seccomp filter that forbids these system calls. */
void host_before_seccomp(const struct system_call_set *forbidden);
/*
 * The program is making a raw rt_sigaction. True if that has been emulated, as it concerns the
 * timer's signal, and must not reach the kernel.
 */
bool host_emulates_sigaction(int signal, const struct kernel_action *wanted,
                             struct kernel_action *previous);

/* Defined by injected/ only: */

/* Before a thread writes to its heap ring: drops one that it has inherited from a dead thread. */
void host_check_heap_ring(void);
/* Called after each slow path of a hook, to free the memory of threads that have exited. */
void host_reap_threads(void);
/*
 * A static program has no GOT entry to redirect, so its _dl_find_object and dl_iterate_phdr are
 * hooked instead. Returns the code to run in place of `original`.
 */
const char *host_replace_unwind_lookup(enum site_role role, const char *original);
