/* The answers that are drawn from a recording's events. They do not change the timeline. */
#pragma once

#include "timeline/tracks.h"
#include "web/question.h"

struct opened_recording {
    const struct input *input;
    struct timeline timeline;
};

typedef struct error *timeline_answer(const struct opened_recording *recording,
                                      struct question *question);

timeline_answer answer_timeline;
timeline_answer answer_requests;
timeline_answer answer_request;
timeline_answer answer_why;
timeline_answer answer_wait;

typedef VECTOR(const struct timed_request *) request_list;

/* Those with the question's name, in its range of time. */
struct error *choose_requests(const struct timeline *timeline, struct question *question,
                              request_list *requests);

struct time_range {
    int64_t from_ns;
    int64_t to_ns;
    double pixel_ns;
};

/* The names that there are, and the series of those that the question asks for. */
void write_metric_charts(const struct metric_history *history, struct question *question,
                         struct time_range range);
/* Each of a process's metrics at that time, beside its mean. */
void write_metrics_at(const struct metric_history *history, uint32_t pid, int64_t time_ns,
                      struct json_writer *out);
