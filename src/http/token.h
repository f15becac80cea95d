/* The token of docs/http-protocol.md, for the service and for `dwell fetch`. */
#pragma once

#include <sodium.h>
#include <stdbool.h>

#define TOKEN_PREFIX "v1:"
#define REFUSAL "refused"

enum {
    TOKEN_NONCE_SIZE = 16,
    TOKEN_TIME_DIGITS = 12,
    TOKEN_TEXT_SIZE = 128,
    TOKEN_MAX_AGE = 60, /* in seconds */
    TOKEN_MAX_ADVANCE = 30,
};

struct token_key {
    unsigned char bytes[crypto_auth_hmacsha256_BYTES];
};

struct token {
    char time[TOKEN_TIME_DIGITS + 1];
    char nonce[2 * TOKEN_NONCE_SIZE + 1];
    char signature[2 * crypto_auth_hmacsha256_BYTES + 1];
};

/* False if libsodium cannot start. */
bool token_derive_key(struct token_key *key, const char *secret);
void token_create(const struct token_key *key, const char *method, const char *target,
                  char text[TOKEN_TEXT_SIZE]);
/* False if the text does not have a token's form. */
bool token_parse(const char *text, struct token *token);
bool token_is_signed(const struct token *token, const struct token_key *key, const char *method,
                     const char *target);
