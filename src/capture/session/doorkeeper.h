/* The recorder's side of wire/doorway.h. It has a thread, so no program waits for the loop. */
#pragma once

struct doorkeeper;

/* `session` is the value of DWELL_SESSION. NULL if it cannot listen. */
struct doorkeeper *doorkeeper_start(const char *session, int descriptor);
/* Takes NULL. */
void doorkeeper_stop(struct doorkeeper *keeper);
