/* Where a recording is sent, and under which names. Zeroed, it sends nothing. */
#pragma once

#include "base/text.h"
#include "base/vector.h"

/* In place of a URL: the one that the back end's own variables give. */
#define URL_FROM_ENVIRONMENT "env"

enum back_end {
    PYROSCOPE,
    DATADOG,
    OTLP,
    BACK_ENDS
};

struct fleet_options {
    const char *urls[BACK_ENDS];
    const char *listen; /* [HOST:]PORT */
    const char *service;
    const char *version;
    VECTOR(const char *) tags; /* KEY=VALUE */
    const char *key_file;
    int64_t timeout_ns; /* of one attempt; 0: the default */
};

static inline int fleet_destination_count(const struct fleet_options *options)
{
    int count = 0;
    for (int i = 0; i < BACK_ENDS; i++)
        count += options->urls[i] != NULL;
    return count;
}

static inline bool fleet_is_wanted(const struct fleet_options *options)
{
    return fleet_destination_count(options) || options->listen;
}

static inline struct text tag_key(const char *tag)
{
    return (struct text){tag, strcspn(tag, "=")};
}

static inline const char *tag_value(const char *tag)
{
    return tag + tag_key(tag).length + 1;
}

static inline void fleet_options_deinit(struct fleet_options *options)
{
    vector_free(&options->tags);
}
