/* One request of the page's, and the JSON object that answers it. */
#pragma once

#include "base/http_server.h"
#include "base/json.h"

struct question {
    struct http_exchange *exchange;
    struct json_writer *out; /* the object is open */
    struct warnings notices;
    struct error *error; /* of the first parameter that was malformed */
};

/* `otherwise` if the parameter is absent; and for all but text, if it is empty. */
const char *question_text(const struct question *question, const char *name, const char *otherwise);
int64_t question_number(struct question *question, const char *name, int64_t least, int64_t most,
                        int64_t otherwise);
/* For a parameter that is 0 or 1. */
bool question_flag(struct question *question, const char *name, bool otherwise);
/* The index of the parameter in `names`, which ends with NULL; 0 if it is absent. */
int question_choice(struct question *question, const char *name, const char *const *names);

void question_add_notices(struct question *question, const struct warnings *warnings);
/* As text reports print it, without their padding. */
void json_add_figure(struct json_writer *out, const char *key, const char *figure);

enum {
    WIDEST_CANVAS = 8192,
    USUAL_CANVAS = 1400,
};

/* Far from any real time, and from overflow. */
#define FARTHEST_NS (INT64_C(1) << 61)
