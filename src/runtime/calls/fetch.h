/* Reads what a rule wants of a call: see wire/fetches.h. */
#pragma once

#include "wire/fetches.h"

/* `results` has room for MAX_FETCH_RESULTS bytes. Returns their end. */
char *fetches_run(const struct fetch_list *list, const uint64_t *words, char *results);
