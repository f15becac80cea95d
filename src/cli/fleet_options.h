/* The options that name back ends, and what is said to them. */
#pragma once

#include "cli/options.h"
#include "export/fleet/options.h"

/* Its target is a struct fleet_options, which then needs fleet_options_deinit. */
extern const struct option fleet_options[];

/* Refuses options that would have no effect. */
struct error *fleet_options_check(const struct fleet_options *options);

/* For a field that is a struct fleet_options. */
option_setter add_fleet_tag;
/* For int64_t nanoseconds. */
option_setter set_upload_timeout;

#define FLEET_FIELD(at, name) ((at) + offsetof(struct fleet_options, name))

/* Those that `export` has too, for a target whose struct fleet_options is at that offset. */
#define FLEET_SENDER_OPTIONS(at) \
    {"service", "NAME", set_text, FLEET_FIELD(at, service), \
     "the service's name (default: the program's)"}, \
        {"service-version", "TEXT", set_text, FLEET_FIELD(at, version), "its version"}, \
        {"tag", "KEY=VALUE", add_fleet_tag, at, "one more tag on all that is sent"}, \
        {"key-file", "FILE", set_text, FLEET_FIELD(at, key_file), \
         "the back end's key, if it is not in the environment"}, \
    { \
        "upload-timeout", "TIME", set_upload_timeout, FLEET_FIELD(at, timeout_ns), \
            "for each attempt, and for the wait at the end (default: 10s)" \
    }
