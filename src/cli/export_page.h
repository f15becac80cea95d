/* `dwell export --format html`. */
#pragma once

#include "cli/options.h"
#include "web/saved_page.h"

struct page_export {
    const char *base; /* or NULL */
    struct saved_parts parts;
};

/* For a struct saved_parts: names separated by commas. */
option_setter set_saved_parts;

struct error *export_page(const struct page_export *settings, source_vector sources,
                          bool repairs_clock, const char *output);
