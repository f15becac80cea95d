/* What sending live and sending afterwards share. */
#pragma once

#include "export/fleet/otlp.h"
#include "export/fleet/protocols.h"
#include "export/fleet/sender.h"

/* Fills a zeroed sender, which needs sender_deinit after a failure too. */
struct error *back_end_set_up(struct sender *sender, enum back_end back_end,
                              const struct fleet_options *options, const char *program);
/* NULL for one that takes traces. */
piece_encoder *back_end_encoder(enum back_end back_end);

/* Sends a whole recording to the one back end that the options name. `say` gets the totals. */
struct error *back_end_send_recording(const struct fleet_options *options,
                                      const struct input *input, void (*say)(const char *line));
/* NULL if there is none; else to free. */
char *describe_unfinished(const struct otlp_writer *writer);
