/* Gives a paused process a descriptor of the session, whatever its user and its namespaces. */
#pragma once

#include "capture/inject/tracee.h"
#include "wire/session.h"

/* `*theirs` is the process's descriptor for the file of `ours`. The caller has that closed. */
struct error *handover_descriptor(struct tracee *tracee, int ours, int64_t *theirs);
/* `drops_samples` is left false. */
struct attachment attachment_of(pid_t pid);
