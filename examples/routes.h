/* What the shop serves. */
#ifndef ROUTES_H
#define ROUTES_H

#include "page.h"

struct route {
    const char *name;      /* the same for every book, so that profiles are grouped by it */
    const char *path;      /* after one that ends in a slash comes the argument */
    const char *parameter; /* or the argument is this parameter of the query */
    unsigned (*serve)(struct page *page, const char *argument); /* returns the HTTP status */
};

/* Never NULL: one route answers that there is no such page. */
const struct route *route_for(const char *method, const char *path);

#endif
