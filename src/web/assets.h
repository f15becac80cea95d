/* The files of web/, which cmake/page.cmake puts into the binary. */
#pragma once

#include "base/text.h"

struct asset {
    const char *name;
    struct text bytes;
};

/* Ends with one that has no name. */
extern const struct asset assets[];

/* NULL if there is none. */
static inline const struct asset *asset_named(struct text name)
{
    const struct asset *asset = assets;
    while (asset->name && !text_is(name, asset->name))
        asset++;
    return asset->name ? asset : NULL;
}
