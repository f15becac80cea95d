/* Puts what `dwell why` has found into words. */
#pragma once

#include "base/json.h"
#include "timeline/inquiry.h"

/* "the slowest 1% take 84ms, against 3ms". These three do not escape the program's names. */
void explanation_add_headline(struct buffer *out, const struct finding *finding);
void explanation_add_cause(struct buffer *out, const struct finding *finding,
                           const struct cause *cause);
/* Says what is left, if anything is worth saying, and returns its time. */
double explanation_add_remainder(struct buffer *out, const struct finding *finding);

/* For a terminal. */
void explanation_add_text(struct buffer *out, const struct finding *finding);
void explanation_add_cause_json(struct json_writer *json, const struct finding *finding,
                                const struct cause *cause);
