/* Finds our id for a thread that knows only its id in another PID namespace. */
#pragma once

#include <sys/types.h>

#include "base/map.h"

/* Zeroed, it is ready. */
struct thread_ids {
    struct map known; /* a process and a thread's local id, to our id for that thread */
};

/*
 * `written` is from a ring's header: see TID_IS_LOCAL. A thread that ended before it was first
 * looked for gets an id above any that the kernel gives.
 */
pid_t thread_ids_translate(struct thread_ids *ids, pid_t pid, uint32_t written);
/* The same for each of many events. It trusts what it knows, as ids take long to come round. */
pid_t thread_ids_recall(struct thread_ids *ids, pid_t pid, uint32_t written);
/* Our id for the process that has that one in that namespace, or 0. */
pid_t thread_ids_find_process(ino_t namespace, pid_t inner);
/* For tid 0, or a thread that was not found and may yet be running, it goes by the process. */
bool thread_has_ended(pid_t pid, pid_t tid);
void thread_ids_deinit(struct thread_ids *ids);
