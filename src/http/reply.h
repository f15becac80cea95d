/* A profile as the values of reply headers, cut to fit. */
#pragma once

#include <dwell.h>

/* Each writes a string of at most `room` - 1 bytes. False if there is no memory. */
bool reply_write_profile(const dwell_timings *timings, char *out, size_t room);
bool reply_write_server_timing(const dwell_timings *timings, char *out, size_t room);
