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
// clang-format off
#define FLEET_SENDER_OPTIONS(at) \
    {.name = "service", .value_name = "NAME", .set = set_text, .offset = FLEET_FIELD(at, service), \
     .help = "the service's name (default: the program's)"}, \
    {.name = "service-version", .value_name = "TEXT", .set = set_text, \
     .offset = FLEET_FIELD(at, version), .help = "its version"}, \
    {.name = "tag", .value_name = "KEY=VALUE", .set = add_fleet_tag, .offset = (at), \
     .help = "one more tag on all that is sent"}, \
    {.name = "key-file", .value_name = "FILE", .set = set_text, \
     .offset = FLEET_FIELD(at, key_file), \
     .help = "the back end's key, if it is not in the environment"}, \
    {.name = "upload-timeout", .value_name = "TIME", .set = set_upload_timeout, \
     .offset = FLEET_FIELD(at, timeout_ns), \
     .help = "for each attempt, and for the wait at the end (default: 10s)"}
// clang-format on
