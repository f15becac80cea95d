/* What `dwell why` says, and a flame graph of the first finding's slow requests against typical. */
#include <math.h>

#include "base/regex.h"
#include "profile/units.h"
#include "report/explanation.h"
#include "web/timeline_answers.h"

enum {
    MOST_FINDINGS = 3,
    DEEPEST = 100,
};

#define NARROWEST_BOX 0.001

static void write_finding(struct finding *finding, const struct question *question)
{
    struct json_writer *out = question->out;
    question_link_request(question, finding->slowest);
    AUTO_BUFFER struct buffer words = {0};
    json_open(out, NULL, '{');
    json_add_string(out, "name", finding->name);
    json_add_unsigned(out, "slowest", finding->slowest);
    explanation_add_headline(&words, finding);
    json_add_text(out, "headline", buffer_text(&words));
    words.count = 0;
    json_add_number(out, "remainder_ns", llround(explanation_add_remainder(&words, finding)));
    json_add_text(out, "remainder", buffer_text(&words));
    json_open(out, "causes", '[');
    vector_each (cause, &finding->causes) {
        cause->note = question->leaves_out_notes ? "" : cause->note;
        question_link_request(question, cause->example);
        json_open(out, NULL, '{');
        explanation_add_cause_json(out, finding, cause);
        json_close(out);
    }
    json_close(out);
    json_close(out);
}

/* As answer_flame's. A box is as wide as the slow requests' time, and coloured by what is extra. */
static void write_flame(const struct comparison *comparison, struct json_writer *out)
{
    AUTO_FREE struct placement {
        double next_start; /* of a child */
        uint32_t depth;    /* one more than the box's, or 0 if it has none */
    } *placed = must_calloc(comparison->tree.count, sizeof *placed);
    double whole_ns = comparison->tree.items->times.ns[COHORT_SLOW];
    size_t count = 0;
    json_open(out, "boxes", '[');
    for (size_t i = 0; whole_ns > 0 && i < comparison->tree.count; i++) {
        const struct stack_node *node = &comparison->tree.items[i];
        struct placement *parent = &placed[node->parent];
        double slow_ns = node->times.ns[COHORT_SLOW], width = slow_ns / whole_ns,
               start = parent->next_start;
        if (i && (!parent->depth || parent->depth > DEEPEST || width < NARROWEST_BOX))
            continue;
        parent->next_start += width;
        placed[i] = (struct placement){start, parent->depth + 1};
        AUTO_FREE char *typical =
            format_string("typically %s",
                          format_value(llround(node->times.ns[COHORT_TYPICAL]), "ns", "auto").text);
        json_open(out, NULL, '[');
        json_add_string(out, NULL, "");
        json_add_unsigned(out, NULL, count++);
        json_add_unsigned(out, NULL, placed[i].depth - 1);
        json_add_real(out, NULL, start);
        json_add_real(out, NULL, width);
        json_add_string(out, NULL, format_value(llround(slow_ns), "ns", "auto").text);
        json_add_string(out, NULL, typical);
        json_add_real(out, NULL, GREATER(extra_of(node->times) / slow_ns, -1));
        json_close(out);
    }
    json_close(out);
    json_open(out, "names", '[');
    for (size_t i = 0; i < comparison->tree.count; i++) {
        if (!placed[i].depth)
            continue;
        json_open(out, NULL, '[');
        json_add_string(out, NULL, comparison->tree.items[i].name);
        json_add_flag(out, NULL, false);
        json_close(out);
    }
    json_close(out);
    json_add_flag(out, "has_losses", true);
    json_add_unsigned(out, "zoom_depth", 0);
}

struct error *answer_why(const struct opened_recording *recording, struct question *question)
{
    const struct timeline *timeline = &recording->timeline;
    AUTO_VECTOR request_list requests = {0};
    TRY(choose_requests(timeline, question, &requests));
    CLEANUP(inquiry_deinit) struct inquiry inquiry = {0};
    vector_each (request, &requests)
        inquiry_add(&inquiry, string_table_get(&timeline->names, (*request)->name), (*request)->id,
                    (*request)->duration_ns, (*request)->is_finished);
    TRY(inquiry_answer(&inquiry, recording->input, &timeline->activity, timeline->takes_roots));
    size_t slow = 0;
    json_open(question->out, "findings", '[');
    vector_each (finding, &inquiry.findings)
        if ((*finding)->is_slow && ++slow <= MOST_FINDINGS)
            write_finding(*finding, question);
    json_close(question->out);
    json_add_unsigned(question->out, "slow_names", slow);
    if (slow) {
        json_open(question->out, "flame", '{');
        write_flame(&inquiry.findings.items[0]->comparison, question->out);
        json_close(question->out);
    }
    return NULL;
}
