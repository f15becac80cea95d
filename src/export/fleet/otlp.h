/* Turns events into OpenTelemetry traces: one for each request and each other outermost span. */
#pragma once

#include "export/fleet/destination.h"
#include "export/fleet/otlp_settings.h"
#include "timeline/activity.h"
#include "timeline/requests.h"

/* Zeroed but for the first four, it is ready. */
struct otlp_writer {
    struct otlp_settings settings;
    const struct destination *destination;
    struct upload_sink sink;
    /* Of all the recording. Without it, requests are held until otlp_writer_release. */
    const struct activity *activity;

    struct error *error; /* the sink's, which stops the reading */
    uint64_t unfinished; /* requests and spans that are not sent, as they have no end */
    size_t thread_count;
    int64_t wall_start_ns;
    struct request_reader requests;
    struct trace_visitor request_visitor;
    struct map loose_spans; /* that are in no request, by their trace_span */
    struct map innermost;   /* of those, by thread */
    VECTOR(struct held_request) held;
    size_t held_size;
    struct buffer batch;
    uint64_t batch_count;
};

struct trace_visitor otlp_writer_visitor(struct otlp_writer *writer);
/* When the first of the held requests that ended by then began; INT64_MAX if there is none. */
int64_t otlp_writer_earliest_held(const struct otlp_writer *writer, int64_t ended_by_ns);
/*
 * Sends the held requests that ended by the end of `known`, which is the time that the activity
 * covers. Those that lie within it get their CPU and wait times. The activity may be NULL.
 */
void otlp_writer_release(struct otlp_writer *writer, const struct activity *activity,
                         struct interval known);
void otlp_writer_flush(struct otlp_writer *writer);
/* After a reading; another may follow. Returns the sink's error. */
struct error *otlp_writer_finish(struct otlp_writer *writer);
