/* One request of the page's, and the JSON object that answers it. */
#pragma once

#include "base/http_server.h"
#include "base/json.h"
#include "report/view.h"

struct question {
    struct http_exchange *exchange; /* NULL if the answer is for a file */
    const char *const *parameters;  /* then: names and values in turn, and NULL */
    bool leaves_out_notes;
    u64_vector *linked_requests; /* if not NULL, it gets the id of each that the answer links to */
    struct json_writer *out;     /* the object is open */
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

void question_link_request(const struct question *question, uint64_t id);
void question_add_notices(struct question *question, const struct warnings *warnings);
/* As text reports print it, without their padding. */
void json_add_figure(struct json_writer *out, const char *key, const char *figure);
/* As its text, its percentage and its share of the total. */
void json_add_cost(struct json_writer *out, const char *key, const struct view *view,
                   int64_t value);

enum {
    WIDEST_CANVAS = 8192,
    USUAL_CANVAS = 1400,
};

/* Far from any real time, and from overflow. */
#define FARTHEST_NS (INT64_C(1) << 61)
