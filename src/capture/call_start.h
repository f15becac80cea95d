/* The part of starting a recording that puts the hooks for calls in place. */
#pragma once

#include "capture/processes/preloading.h"
#include "capture/recorder.h"

struct error *calls_prepare(struct recorder *recorder, enum preload_obstacle obstacle);
struct error *calls_hook_running_process(struct recorder *recorder, session_opener *open_session);
/* A program whose loader refuses the library runs, even if nothing else can follow its calls. */
void calls_do_without(struct recorder *recorder, struct error *cause);
/* On failure it has run none of its own code, and is ended unless its loader is the obstacle. */
struct error *calls_hook_at_exec(struct recorder *recorder, enum preload_obstacle obstacle);
