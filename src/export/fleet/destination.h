/* One back end: where it is, how to be let in, and one attempt to post to it. */
#pragma once

#include <stdatomic.h>

#include "base/buffer.h"
#include "base/error.h"
#include "export/fleet/options.h"

struct upload {
    char *query; /* or NULL */
    char *content_type;
    bool is_gzipped;
    struct buffer body;
    uint64_t items; /* for the count of what was sent or lost */
};

/* Takes the upload's contents. */
struct upload_sink {
    struct error *(*take)(void *context, struct upload *upload);
    void *context;
};

struct destination {
    const char *name;  /* "Pyroscope" */
    const char *items; /* what is counted: "profiles" */
    size_t queue_length;
    int64_t oldest_accepted_ns; /* the age past which it refuses data by default, or 0 */
    bool (*is_retried)(long status);
    /* How many items a reply of success says were refused. May be NULL. */
    uint64_t (*count_refused)(struct text reply);

    char *url;
    char *socket_path; /* these four may be NULL */
    const char *authority_file;
    const char *certificate_file;
    const char *private_key_file;
    int64_t timeout_ns;
    char *key;                  /* from the file, or NULL */
    VECTOR(char *) headers;     /* "Name: value". They may hold keys, so are never shown */
    struct buffer secrets;      /* what those were made from */
    struct warnings warnings;   /* about its settings */
    struct buffer identity;     /* the service and its tags, as this back end has them */
    _Atomic int64_t stop_at_ns; /* 0, or when an attempt is cut short */
    void *connection;
};

/* NULL if it is unset or empty. */
const char *setting_from_environment(const char *name);

/* Loads libcurl, and reads the key. */
struct error *destination_init(struct destination *destination,
                               const struct fleet_options *options);
/* Appends `path`, unless the URL ends with it. */
struct error *destination_set_url(struct destination *destination, const char *url,
                                  const char *path);
/* Does nothing if the value is NULL. */
struct error *destination_add_header(struct destination *destination, const char *name,
                                     const char *prefix, const char *value);
/* Keeps the text out of the replies that are quoted. Headers' values are kept out anyway. */
void destination_keep_secret(struct destination *destination, const char *text);
void destination_deinit(struct destination *destination);

struct attempt {
    struct error *error; /* NULL on success */
    bool may_retry;
    int64_t retry_after_ns; /* if the reply asks for a wait */
    uint64_t refused_items;
};

/* One thread at a time. */
struct attempt destination_post(struct destination *destination, const struct upload *upload);
void upload_deinit(struct upload *upload);
