/* The list of requests with their histogram, and one request in full. */
#include <inttypes.h>
#include <math.h>

#include "base/regex.h"
#include "report/request_table.h"
#include "report/wait_table.h"
#include "report/waterfall.h"
#include "timeline/requests.h"
#include "web/timeline_answers.h"

enum {
    USUAL_ROWS = 100,
    MOST_ROWS = 100000,
    MOST_NAMES = 50,
    BUCKETS = 48,
    MOST_SPANS = 2000,
};

enum request_order {
    BY_DURATION,
    BY_START,
    BY_NAME
};

struct sorting {
    const struct string_table *names;
    enum request_order order;
    const struct map *longest; /* see is_hung */
};

/* It never ended, and has taken longer than any of its name that did. */
static bool is_hung(const struct map *longest, const struct timed_request *request)
{
    if (request->is_finished || request->ends_at_loss)
        return false;
    const struct map_entry *finished = map_find(longest, request->name);
    return !finished || (uint64_t)request->duration_ns > finished->number;
}

static void find_longest(const struct timeline *timeline, struct map *longest)
{
    vector_each (request, &timeline->requests)
        if (request->is_finished) {
            uint64_t *ns = &map_insert(longest, request->name)->number;
            *ns = GREATER(*ns, (uint64_t)request->duration_ns);
        }
}

static int compare_requests(const void *left, const void *right, void *context)
{
    const struct sorting *sorting = context;
    const struct timed_request *a = *(const struct timed_request *const *)left;
    const struct timed_request *b = *(const struct timed_request *const *)right;
    int order = sorting->order == BY_START ? COMPARE(a->begin_ns, b->begin_ns) : 0;
    if (sorting->order == BY_NAME && a->name != b->name)
        order = strcmp(string_table_get(sorting->names, a->name),
                       string_table_get(sorting->names, b->name));
    return order ?: COMPARE(is_hung(sorting->longest, b), is_hung(sorting->longest, a))
                        ?: COMPARE(b->duration_ns, a->duration_ns) ?: COMPARE(a->id, b->id);
}

/* Percentiles are of those that finished, so the hung ones have rows of their own. */
static void write_names(const struct timeline *timeline, const request_list *requests,
                        const struct map *hung_beyond, const struct question *question)
{
    struct json_writer *out = question->out;
    CLEANUP(request_table_deinit) struct request_table table = {0};
    vector_each (request, requests)
        if (hung_beyond ? is_hung(hung_beyond, *request) : (*request)->is_finished)
            request_table_add(&table, string_table_get(&timeline->names, (*request)->name),
                              (*request)->id, (*request)->duration_ns);
    request_table_sort(&table);
    size_t count = 0;
    json_open(out, hung_beyond ? "hung" : "names", '[');
    vector_each (row, &table.rows) {
        if (!row->durations.count || ++count > MOST_NAMES)
            continue;
        json_open(out, NULL, '{');
        json_add_string(out, "name", row->name);
        json_add_unsigned(out, "count", row->durations.count);
        json_add_number(out, "p50", request_row_percentile(row, 50));
        json_add_number(out, "p99", request_row_percentile(row, 99));
        json_add_number(out, "max", row->slowest_ns);
        json_add_unsigned(out, "slowest", row->slowest_id);
        question_link_request(question, row->slowest_id);
        json_close(out);
    }
    json_close(out);
    if (!hung_beyond)
        json_add_unsigned(out, "name_count", count);
}

/* Each bucket ends at the same multiple of its start, as latencies spread over several decades. */
static void write_histogram(const request_list *requests, struct json_writer *out)
{
    int64_t least = INT64_MAX;
    int64_t most = -1;
    vector_each (request, requests) {
        least = LESSER(least, (*request)->duration_ns);
        most = GREATER(most, (*request)->duration_ns);
    }
    AUTO_VECTOR VECTOR(struct bucket {
        int64_t from_ns;
        uint64_t count;
    }) buckets = {0};
    double ratio = ((double)most + 1) / (double)GREATER(least, 1);
    for (int i = 0; most >= 0 && i < BUCKETS; i++) {
        int64_t from_ns =
            i ? (int64_t)((double)GREATER(least, 1) * pow(ratio, (double)i / BUCKETS)) : least;
        if (!i || (from_ns > vector_last(&buckets).from_ns && from_ns <= most))
            vector_push(&buckets, {from_ns});
    }
    vector_each (request, requests)
        vector_at(&buckets, vector_upper_bound(&buckets, from_ns, (*request)->duration_ns) - 1)
            .count++;
    json_open(out, "histogram", '[');
    vector_each (bucket, &buckets) {
        json_open(out, NULL, '[');
        json_add_number(out, NULL, bucket->from_ns);
        json_add_number(out, NULL, bucket == &vector_last(&buckets) ? most : bucket[1].from_ns - 1);
        json_add_unsigned(out, NULL, bucket->count);
        json_close(out);
    }
    json_close(out);
}

static void write_rows(const struct timeline *timeline, request_list *requests,
                       const struct map *longest, struct question *question)
{
    struct sorting sorting = {
        .names = &timeline->names,
        .longest = longest,
        .order = (enum request_order)question_choice(
            question, "order", (const char *const[]){"duration", "start", "name", NULL})};
    bool is_reversed = question_flag(question, "reverse", false);
    size_t limit = (size_t)question_number(question, "rows", 1, MOST_ROWS, USUAL_ROWS);
    int64_t least = question_number(question, "least", 0, INT64_MAX, 0);
    int64_t most = question_number(question, "most", 0, INT64_MAX, INT64_MAX);
    size_t count = 0;
    vector_each (request, requests)
        if ((*request)->duration_ns >= least && (*request)->duration_ns <= most)
            requests->items[count++] = *request;
    requests->count = count;
    vector_sort_with(requests, compare_requests, &sorting);
    struct json_writer *out = question->out;
    json_add_unsigned(out, "count", count);
    uint64_t chosen = (uint64_t)question_number(question, "id", 1, INT64_MAX, 0);
    bool has_chosen = false;
    vector_each (request, requests)
        has_chosen |= (*request)->id == chosen;
    json_add_flag(out, "has_chosen", has_chosen);
    json_open(out, "rows", '[');
    for (size_t i = 0; i < LESSER(count, limit); i++) {
        const struct timed_request *request = requests->items[is_reversed ? count - 1 - i : i];
        json_open(out, NULL, '{');
        json_add_unsigned(out, "id", request->id);
        question_link_request(question, request->id);
        json_add_text(out, "name", string_table_text(&timeline->names, request->name));
        json_add_number(out, "start_ns", request->begin_ns);
        json_add_number(out, "duration_ns", request->duration_ns);
        json_add_flag(out, "finished", request->is_finished);
        json_close(out);
    }
    json_close(out);
}

struct error *choose_requests(const struct timeline *timeline, struct question *question,
                              request_list *requests)
{
    int64_t from_ns = question_number(question, "from", -FARTHEST_NS, FARTHEST_NS, -FARTHEST_NS);
    int64_t to_ns = question_number(question, "to", from_ns, FARTHEST_NS, FARTHEST_NS);
    AUTO_REGEX struct regex *name = NULL;
    TRY(error_wrap(regex_create(question_text(question, "name", NULL), &name), "name"));
    vector_each (request, &timeline->requests)
        if (request->begin_ns < to_ns && request->begin_ns + request->duration_ns >= from_ns &&
            (!name || regex_matches_id(name, &timeline->names, request->name)))
            vector_push(requests, request);
    return TAKE(question->error) ?: regex_check(name);
}

struct error *answer_requests(const struct opened_recording *recording, struct question *question)
{
    const struct timeline *timeline = &recording->timeline;
    AUTO_VECTOR request_list requests = {0};
    TRY(choose_requests(timeline, question, &requests));
    json_add_unsigned(question->out, "all", timeline->requests.count);
    CLEANUP(map_deinit) struct map longest = {0};
    find_longest(timeline, &longest);
    AUTO_VECTOR request_list listed = {0};
    vector_each (request, &requests)
        vector_push(&listed, *request);
    write_rows(timeline, &listed, &longest, question);
    write_names(timeline, &requests, &longest, question);
    write_names(timeline, &requests, NULL, question);
    write_histogram(&requests, question->out);
    return TAKE(question->error);
}

struct request_search {
    uint64_t id;
    const struct activity *activity;
    struct json_writer *out;
    bool leaves_out_notes;
    bool is_found;
};

static int longer_first(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)right, *(const int64_t *)left);
}

/* The totals still have them all. Returns how many were left out. */
static size_t keep_longest_spans(dwell_timings *timings)
{
    if (timings->span_count <= MOST_SPANS)
        return 0;
    AUTO_VECTOR i64_vector lengths = {0};
    for (size_t i = 0; i < timings->span_count; i++)
        vector_push(&lengths, timings->spans[i]->elapsed_ns);
    vector_sort(&lengths, longer_first);
    const dwell_timed_span **spans = (const dwell_timed_span **)timings->spans;
    size_t kept = 0;
    for (size_t i = 0; i < timings->span_count; i++)
        if (spans[i]->elapsed_ns > vector_at(&lengths, MOST_SPANS))
            spans[kept++] = spans[i];
    timings->span_count = kept;
    return lengths.count - kept;
}

static void drop_notes(dwell_timings *timings)
{
    timings->dropped_notes += timings->note_count;
    timings->note_count = 0;
    for (size_t i = 0; i < timings->span_count; i++) {
        timings->dropped_notes += timings->spans[i]->note_count;
        ((dwell_timed_span *)timings->spans[i])->note_count = 0;
    }
}

static bool write_request(void *context, const struct recorded_request *request)
{
    struct request_search *search = context;
    if (search->is_found)
        return false;
    AUTO_FREE dwell_timings *timings = recorded_request_timings(request);
    if (search->leaves_out_notes)
        drop_notes(timings);
    json_add_unsigned(search->out, "hidden_spans", keep_longest_spans(timings));
    waterfall_add_request_json(search->out, request, timings);
    CLEANUP(request_split_deinit) struct request_split split;
    request_split_init(&split, search->activity, request, &request->tenures);
    request_split_add_json(search->out, search->activity, &split, true);
    json_add_flag(search->out, "is_sampled", split.is_sampled);
    search->is_found = true;
    return false;
}

struct error *answer_request(const struct opened_recording *recording, struct question *question)
{
    const struct timeline *timeline = &recording->timeline;
    struct request_search search = {.id =
                                        (uint64_t)question_number(question, "id", 1, INT64_MAX, 0),
                                    .activity = &timeline->activity,
                                    .leaves_out_notes = question->leaves_out_notes,
                                    .out = question->out};
    TRY(TAKE(question->error));
    const struct map_entry *number = map_find(&timeline->request_numbers, search.id);
    if (!number)
        return error_new("there is no request %" PRIu64, search.id);
    CLEANUP(map_deinit) struct map wanted = {0};
    map_insert(&wanted, search.id);
    struct error *error = request_reader_replay(
        &(struct request_reader){write_request, &search, &wanted, timeline->takes_roots},
        recording->input);
    const struct timed_request *request = &timeline->requests.items[number->number - 1];
    write_metrics_at(&timeline->metrics, request->pid, request->begin_ns + request->duration_ns / 2,
                     question->out);
    return error;
}
