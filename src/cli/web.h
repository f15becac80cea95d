/* `dwell web`, and pprof's options for the browser. */
#pragma once

#include "cli/options.h"
#include "web/site.h"

struct web_request {
    const char *address;
    bool opens_graph;
    const char *listed; /* the functions whose source it opens at */
    bool no_browser;
    bool repairs_clock;
};

/* Its target is a struct web_request. */
extern const struct option web_options[];

static inline bool web_is_wanted(const struct web_request *request)
{
    return request->address || request->opens_graph || request->listed;
}

/* It returns at once, and the page is served until the site is destroyed. */
struct error *open_page(const struct web_request *request, const struct load_options *load,
                        const struct report_settings *settings, struct site **site);
/* Until it is interrupted. */
struct error *serve_page(const struct web_request *request, const struct load_options *load,
                         const struct report_settings *settings);
