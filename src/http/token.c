#include "http/token.h"

#include <dwell_http.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"

static void add_text(crypto_auth_hmacsha256_state *state, const char *text)
{
    crypto_auth_hmacsha256_update(state, (const unsigned char *)text, strlen(text));
}

bool token_derive_key(struct token_key *key, const char *secret)
{
    if (sodium_init() < 0)
        return false;
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, (const unsigned char *)DWELL_HTTP_SALT,
                                strlen(DWELL_HTTP_SALT));
    add_text(&state, secret);
    crypto_auth_hmacsha256_final(&state, key->bytes);
    sodium_memzero(&state, sizeof state);
    return true;
}

static void sign(struct token *token, const struct token_key *key, const char *method,
                 const char *target)
{
    const char *const parts[] = {method, "\n", target, "\n", token->time, "\n", token->nonce};
    unsigned char signature[crypto_auth_hmacsha256_BYTES];
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, key->bytes, sizeof key->bytes);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        add_text(&state, parts[i]);
    crypto_auth_hmacsha256_final(&state, signature);
    sodium_bin2hex(token->signature, sizeof token->signature, signature, sizeof signature);
}

void token_create(const struct token_key *key, const char *method, const char *target,
                  char text[TOKEN_TEXT_SIZE])
{
    struct token token;
    unsigned char nonce[TOKEN_NONCE_SIZE];
    randombytes_buf(nonce, sizeof nonce);
    sodium_bin2hex(token.nonce, sizeof token.nonce, nonce, sizeof nonce);
    snprintf(token.time, sizeof token.time, "%llu", (unsigned long long)time(NULL) % 1000000000000);
    sign(&token, key, method, target);
    snprintf(text, TOKEN_TEXT_SIZE, TOKEN_PREFIX "%s:%s:%s", token.time, token.nonce,
             token.signature);
}

/* Copies the next field, which must have from `least` to `size` - 1 of those digits. */
static bool take_field(const char **text, const char *digits, char *field, size_t least,
                       size_t size, char end)
{
    size_t length = strspn(*text, digits);
    if (length < least || length >= size || (*text)[length] != end)
        return false;
    *(char *)mempcpy(field, *text, length) = '\0';
    *text += length + 1;
    return true;
}

bool token_parse(const char *text, struct token *token)
{
    if (strncmp(text, TOKEN_PREFIX, strlen(TOKEN_PREFIX)) != 0)
        return false;
    text += strlen(TOKEN_PREFIX);
    return take_field(&text, DIGITS, token->time, 1, sizeof token->time, ':') &&
           take_field(&text, HEX_DIGITS, token->nonce, sizeof token->nonce - 1, sizeof token->nonce,
                      ':') &&
           take_field(&text, HEX_DIGITS, token->signature, sizeof token->signature - 1,
                      sizeof token->signature, '\0');
}

bool token_is_signed(const struct token *token, const struct token_key *key, const char *method,
                     const char *target)
{
    struct token expected = *token;
    sign(&expected, key, method, target);
    return !strchr(method, '\n') &&
           sodium_memcmp(expected.signature, token->signature, sizeof token->signature) == 0;
}
