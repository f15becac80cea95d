/* Hears from programs that could not load the preloaded library, and warns: see wire/gate.h. */
#pragma once

#include "capture/collect/collector.h"

struct refusals {
    struct collector *collector;
    char *session; /* the value of DWELL_SESSION; NULL while it does not listen */
    int listener;
    VECTOR(int) connections; /* whose packet has not come yet */
    struct map explained;    /* the hashes of programs' names */
    struct map lack_spans;   /* those of them whose spans are missing */
    /* What a program goes without, beside heap samples. */
    bool costs_calls;
    bool costs_cpu_samples;
};

enum unfollowed_cause {
    UNFOLLOWED_UNKNOWN,
    UNFOLLOWED_NO_ENVIRONMENT,
    UNFOLLOWED_SANDBOXED,
};

/* A program that could have joined the session, and did not. */
struct unfollowed_program {
    pid_t pid;
    const char *path;
    enum unfollowed_cause cause;
    bool has_spans;
    bool is_preloadable; /* it would have had the preloaded library */
};

/* Does nothing the second time. */
struct error *refusals_listen(struct refusals *refusals, const char *session);
/* Gives notice of each program that has reported since the last call. */
void refusals_drain(struct refusals *refusals);
/* `cause` is such as "is linked with musl". The pid is 0 if it is not known. */
void refusals_explain(struct refusals *refusals, pid_t pid, const char *program, const char *cause);
void refusals_explain_unfollowed(struct refusals *refusals, struct unfollowed_program program);
bool refusals_has_explained(const struct refusals *refusals, const char *program);
void refusals_deinit(struct refusals *refusals);

/* Whether the bytes are a packet from this session. If so, both texts are to free. */
bool refusal_parse(const void *bytes, size_t size, const char *session, char **program,
                   char **cause);
