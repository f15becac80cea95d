#include "http/nonces.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

struct used_token {
    time_t time;
    char nonce[2 * TOKEN_NONCE_SIZE];
};

struct nonces {
    pthread_mutex_t lock;
    size_t capacity;
    size_t count;
    time_t forgotten_up_to; /* if the clock steps back, these must not become good again */
    struct used_token used[];
};

static size_t size_for(size_t capacity)
{
    return sizeof(struct nonces) + capacity * sizeof(struct used_token);
}

struct nonces *nonces_create(size_t capacity)
{
    if (capacity > UINT32_MAX) {
        errno = EINVAL;
        return NULL;
    }
    struct nonces *nonces =
        mmap(NULL, size_for(capacity), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (nonces == MAP_FAILED)
        return NULL;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&nonces->lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
    nonces->capacity = capacity;
    return nonces;
}

static bool remember(struct nonces *nonces, const struct token *token)
{
    time_t now = time(NULL);
    time_t made = strtoll(token->time, NULL, 10);
    if (made < now - TOKEN_MAX_AGE || made > now + TOKEN_MAX_ADVANCE ||
        made <= nonces->forgotten_up_to)
        return false;
    struct used_token *spare = NULL;
    for (struct used_token *used = nonces->used; used < nonces->used + nonces->count; used++) {
        if (memcmp(used->nonce, token->nonce, sizeof used->nonce) == 0)
            return false;
        if (used->time < now - TOKEN_MAX_AGE)
            spare = used;
    }
    if (!spare && nonces->count == nonces->capacity)
        return false;
    if (!spare)
        spare = &nonces->used[nonces->count++];
    if (spare->time > nonces->forgotten_up_to)
        nonces->forgotten_up_to = spare->time;
    spare->time = made;
    memcpy(spare->nonce, token->nonce, sizeof spare->nonce);
    return true;
}

bool nonces_admit(struct nonces *nonces, const struct token *token)
{
    int failure = pthread_mutex_lock(&nonces->lock);
    /* A worker that died in here had not yet served its token. */
    if (failure == EOWNERDEAD)
        failure = pthread_mutex_consistent(&nonces->lock);
    if (failure)
        return false;
    bool is_new = remember(nonces, token);
    pthread_mutex_unlock(&nonces->lock);
    return is_new;
}

void nonces_destroy(struct nonces *nonces)
{
    munmap(nonces, size_for(nonces->capacity));
}
