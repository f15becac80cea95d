/* Where a recording is sent, and under which names. Zeroed, it sends nothing. */
#pragma once

#include "base/vector.h"

/* In place of a URL: the one that the back end's own variables give. */
#define URL_FROM_ENVIRONMENT "env"

struct fleet_options {
    const char *pyroscope; /* these three are URLs */
    const char *datadog;
    const char *otlp;
    const char *listen; /* [HOST:]PORT */
    const char *service;
    const char *version;
    VECTOR(const char *) tags; /* KEY=VALUE */
    const char *key_file;
    int64_t timeout_ns; /* of one attempt; 0: the default */
};

static inline bool fleet_is_wanted(const struct fleet_options *options)
{
    return options->pyroscope || options->datadog || options->otlp || options->listen;
}

static inline void fleet_options_deinit(struct fleet_options *options)
{
    vector_free(&options->tags);
}
