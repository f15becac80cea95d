/* The options that `record` and `trace` share. */
#pragma once

#include "capture/recorder.h"
#include "cli/options.h"
#include "export/fleet/options.h"

struct record_request {
    struct record_options options;
    int takes_values;
    struct fleet_options fleet;
    bool lists_unhooked;
    bool is_live;
};

/* All of these fill a struct record_request. */
extern const struct option record_options[];
extern const struct option request_options[];
extern const struct option root_option[];
extern const struct option call_options[];

struct record_request record_request_defaults(bool takes_samples);
/* Checks what was given, and fills in what follows from it. `command` ends with NULL. */
struct error *record_request_complete(struct record_request *request, char *const *command);
void record_request_deinit(struct record_request *request);
