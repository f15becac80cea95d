/* Serves the page, and the figures that it asks for. */
#pragma once

#include "profile/load.h"
#include "report/settings.h"

struct site_options {
    const char *address;
    const struct load_options *load;
    const struct report_settings *settings; /* those that a URL does not set */
    bool repairs_clock;
};

struct site;

/* Binds the port and reads the sources. The options must outlive the site. */
struct error *site_create(const struct site_options *options, struct warnings *warnings,
                          struct site **result);
/* Its threads inherit the caller's blocked signals. */
struct error *site_start(struct site *site);
const char *site_url(const struct site *site);
bool site_is_local(const struct site *site);
/* Takes NULL. */
void site_destroy(struct site *site);
