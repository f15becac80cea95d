/* Serves the page, and the figures that it asks for. */
#pragma once

#include "base/http_server.h"
#include "profile/load/load.h"
#include "report/settings.h"

struct site_options {
    const char *address;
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
/* Takes NULL. */
void site_destroy(struct site *site);
