/* Remembers the results of queries. The store never changes, so they never go stale. */
#ifndef CACHE_H
#define CACHE_H

#include "store.h"

/* As store_query. `sql` must be a literal, as its address is part of the key. */
bool cache_query(struct rows *rows, const char *sql, const char *argument);

#endif
