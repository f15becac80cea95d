/* Starts the program, held just before its exec so that a sampler can be set up on it. */
#pragma once

#include "capture/processes/signals.h"

struct launch {
    pid_t pid;
    int socket;
};

/* `environment` is a list of NAME=VALUE to set, which ends with NULL. */
struct error *launch_hold(struct launch *launch, char *const *command, char *const *environment,
                          const struct signals *signals);
/* Lets the program run. Returns 0, or the error number of an exec that failed. */
/* `attend`, unless NULL, is called once the child is on its way to exec. */
int launch_release(struct launch *launch, void (*attend)(pid_t));
/* Ends a held child without running anything. */
void launch_abandon(struct launch *launch);
