/* The tokens that were used and have not expired, in memory that forked workers share. */
#pragma once

#include "http/token.h"

struct nonces;

/* NULL, with errno set, on failure. */
struct nonces *nonces_create(size_t capacity);
/* For a token that is signed. False if it is out of date or used, or if there is no room for it. */
bool nonces_admit(struct nonces *nonces, const struct token *token);
void nonces_destroy(struct nonces *nonces);
