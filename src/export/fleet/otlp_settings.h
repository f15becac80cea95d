/* What the standard OTEL_* variables ask for, besides the destination. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct otlp_settings {
    double sampled_share; /* of traces */
    bool follows_caller;  /* whose traceparent says whether its trace is sampled */
    bool compresses;
    int64_t batch_spans;
    int64_t most_attributes;
    int64_t longest_value; /* in characters */
};

void otlp_settings_read(struct otlp_settings *settings, struct warnings *warnings);

/* Each adds a KeyValue as that field of a message. */
void otlp_add_text_attribute(struct buffer *out, unsigned field, struct text key,
                             struct text value);
void otlp_add_number_attribute(struct buffer *out, unsigned field, const char *key, uint64_t value);
/* Protobuf's strings must be UTF-8. */
void otlp_add_string(struct buffer *out, unsigned field, struct text text);
