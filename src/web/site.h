/* Serves the page, and the figures that it asks for. */
#pragma once

#include "base/http_server.h"
#include "profile/load/load.h"
#include "web/question.h"

struct site_options {
    const char *address;                    /* NULL if it is not to be served */
    const struct load_options *load;        /* with a cache */
    const struct report_settings *settings; /* those that a URL does not set */
    bool repairs_clock;
    void (*on_refusal)(uid_t user, const char *secret_url); /* as in http_server_options */
};

struct site;

/* Binds the port and reads the sources. The options must outlive the site. */
struct error *site_create(const struct site_options *options, struct warnings *warnings,
                          struct site **result);
/* The caller starts it, and the site destroys it. */
struct http_server *site_server(const struct site *site);
/* Adds the answer to the question's JSON, as one object. */
struct error *site_answer(struct site *site, const char *route, struct question *question);
/* These two are for a site that is not served. The profile is good until a range or another source
 * is asked for. */
const struct profile *site_profile(const struct site *site);
bool site_has_requests(struct site *site);
/* Takes NULL. */
void site_destroy(struct site *site);
