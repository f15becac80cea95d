/* Settles which CPU sampler a recording uses, and tells the user if it is not the usual one. */
#pragma once

#include "capture/recorder.h"

/* Its events are open. */
void samplers_use_perf(struct recorder *recorder);
/* `refusal` is why another sampler is not used, or NULL. */
struct error *samplers_use_ptrace(struct recorder *recorder, const char *refusal);
/*
 * Where no sampler works, waits still do, and the kernel still says how long each thread ran. False
 * if the options rule that out.
 */
bool samplers_do_without(struct recorder *recorder, const char *cause);

/* Frees the error. */
static inline bool has_failed(struct error *error)
{
    error_free(error);
    return error;
}
