/* The part of starting a recording that puts the hooks for calls and allocators in place. */
#pragma once

#include "capture/processes/preloading.h"
#include "capture/recorder.h"

struct error *calls_prepare(struct recorder *recorder, enum preload_obstacle obstacle);
/* For running processes, once there is a session. */
struct error *calls_hook_targets(struct recorder *recorder);
/* Says what the command lacks for that cause, which may be NULL. */
struct error *calls_explain_failure(const struct recorder *recorder, struct error *cause);
/* Whether the command is to run even if it cannot be hooked. */
bool calls_can_do_without(const struct recorder *recorder, enum preload_obstacle obstacle);
/* Takes the cause, and makes a notice of it. */
void calls_do_without(struct recorder *recorder, struct error *cause);
/* On failure it has run none of its own code, and is ended unless it can do without. */
struct error *calls_hook_at_exec(struct recorder *recorder, enum preload_obstacle obstacle);
