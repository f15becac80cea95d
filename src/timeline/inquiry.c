#include "timeline/inquiry.h"

#include "base/clock.h"

enum {
    /* Of a larger cohort, an even selection stands for all. */
    LARGEST_COHORT = 5000,
};

/* An unfinished request is hung if it is this old, and older than any that finished. */
#define HUNG_NS (500 * MILLISECOND)
/* By how much the slow ones must exceed the typical. Any set of requests has a slowest. */
#define SLOWEST_RATIO 1.5
#define ONE_RATIO 1.1

enum role {
    ROLE_SLOW,
    ROLE_TYPICAL,
    ROLE_UNFINISHED,
};

void inquiry_add(struct inquiry *inquiry, const char *name, uint64_t id, int64_t duration_ns,
                 bool is_finished)
{
    string_id name_id = string_table_intern(&inquiry->names, name);
    while (inquiry->by_name.count <= name_id)
        vector_push(&inquiry->by_name, {0});
    struct namesakes *namesakes = &inquiry->by_name.items[name_id];
    inquiry->count++;
    if (id == inquiry->id)
        map_insert(&inquiry->roles, id)->number = map_key_pair(name_id, ROLE_SLOW);
    else if (is_finished)
        vector_push(&namesakes->finished, {duration_ns, id});
    else if (!inquiry->id && namesakes->unfinished.count < LARGEST_COHORT)
        vector_push(&namesakes->unfinished, id);
}

static int shorter_first(const void *left, const void *right)
{
    const struct ranked_request *a = left;
    const struct ranked_request *b = right;
    return COMPARE(a->duration_ns, b->duration_ns) ?: COMPARE(a->id, b->id);
}

static struct finding *add_finding(struct inquiry *inquiry, enum finding_kind kind, string_id name,
                                   const struct activity *activity)
{
    struct finding *finding = must_malloc(sizeof *finding);
    *finding = (struct finding){.kind = kind,
                                .name = string_table_get(&inquiry->names, name),
                                .peers = inquiry->by_name.items[name].finished.count,
                                .comparison.activity = activity};
    vector_push(&inquiry->findings, finding);
    return finding;
}

static void cast(struct inquiry *inquiry, string_id name, size_t first, size_t end, enum role role)
{
    size_t count = LESSER(end - first, LARGEST_COHORT);
    for (size_t i = 0; i < count; i++) {
        size_t rank = first + (2 * i + 1) * (end - first) / (2 * count);
        map_insert(&inquiry->roles, inquiry->by_name.items[name].finished.items[rank].id)->number =
            map_key_pair(name, role);
    }
}

static void choose(struct inquiry *inquiry, string_id name, const struct activity *activity)
{
    struct namesakes *namesakes = &inquiry->by_name.items[name];
    size_t count = namesakes->finished.count;
    vector_sort(&namesakes->finished, shorter_first);
    namesakes->longest_ns = count ? vector_last(&namesakes->finished).duration_ns : 0;
    cast(inquiry, name, count / 4, count - count / 4, ROLE_TYPICAL);
    if (inquiry->id || count >= FEWEST_PEERS)
        namesakes->slow =
            add_finding(inquiry, inquiry->id ? FINDING_ONE : FINDING_SLOWEST, name, activity);
    if (!inquiry->id && namesakes->slow)
        cast(inquiry, name, count - GREATER(count / 100, 1), count, ROLE_SLOW);
    inquiry->too_rare += count && !namesakes->slow;
    if (namesakes->unfinished.count)
        namesakes->hung = add_finding(inquiry, FINDING_HUNG, name, activity);
    vector_each (id, &namesakes->unfinished)
        map_insert(&inquiry->roles, *id)->number = map_key_pair(name, ROLE_UNFINISHED);
    vector_free(&namesakes->finished);
}

/* When everything hangs there are no more events, and only the waits show that time goes on. */
static int64_t age_of(const struct activity *activity, const struct recorded_request *request)
{
    int64_t age_ns = request->duration_ns;
    for (size_t i = 0;
         !request->is_finished && !request->has_loss && i < request->tenures.count * 2; i++) {
        const struct tenure *tenure = &request->tenures.items[i / 2];
        struct moment_list moments = tenure_moments(
            activity, tenure, i % 2, (struct interval){tenure->begin_ns, tenure->end_ns});
        if (moments.count && tenure->end_ns == INT64_MAX)
            age_ns = GREATER(age_ns, vector_last(&moments).end_ns - request->begin_ns);
    }
    return age_ns;
}

static void add_slow(struct finding *finding, const struct recorded_request *request,
                     int64_t least_ns)
{
    struct recorded_request aged = *request;
    aged.duration_ns = age_of(finding->comparison.activity, request);
    if (aged.duration_ns < least_ns)
        return;
    comparison_add(&finding->comparison, COHORT_SLOW, &aged);
    if (aged.duration_ns >= finding->slowest_ns) {
        finding->slowest = request->id;
        finding->slowest_ns = aged.duration_ns;
    }
}

static bool compare_request(void *context, const struct recorded_request *request)
{
    struct inquiry *inquiry = context;
    uint64_t place = map_insert(&inquiry->roles, request->id)->number;
    const struct namesakes *namesakes = &inquiry->by_name.items[place >> 32];
    enum role role = (uint32_t)place;
    if (role == ROLE_SLOW)
        add_slow(namesakes->slow, request, 0);
    /* One whose end may have been lost is not known to hang. */
    if (role == ROLE_UNFINISHED && !request->has_loss && !request->may_lack_spans)
        add_slow(namesakes->hung, request, GREATER(namesakes->longest_ns, HUNG_NS));
    if (role == ROLE_TYPICAL && namesakes->slow)
        comparison_add(&namesakes->slow->comparison, COHORT_TYPICAL, request);
    if (role == ROLE_TYPICAL && namesakes->hung)
        comparison_add(&namesakes->hung->comparison, COHORT_TYPICAL, request);
    return true;
}

static int graver_first(const void *left, const void *right)
{
    const struct finding *a = *(const struct finding *const *)left;
    const struct finding *b = *(const struct finding *const *)right;
    return COMPARE(b->is_slow, a->is_slow) ?: COMPARE(a->kind, b->kind)
        ?: COMPARE(extra_of(b->comparison.durations), extra_of(a->comparison.durations)) ?: strcmp(a->name, b->name);
}

static void finding_destroy(struct finding *finding)
{
    comparison_deinit(&finding->comparison);
    vector_free(&finding->causes);
    free(finding);
}

static void conclude(struct inquiry *inquiry)
{
    size_t kept = 0;
    vector_each (entry, &inquiry->findings) {
        struct finding *finding = *entry;
        const double *durations = finding->comparison.durations.ns;
        if (!finding->comparison.counts[COHORT_SLOW]) {
            finding_destroy(finding);
            continue;
        }
        comparison_finish(&finding->comparison);
        finding->is_slow = durations[COHORT_SLOW] >
                           durations[COHORT_TYPICAL] *
                               (finding->kind == FINDING_SLOWEST ? SLOWEST_RATIO : ONE_RATIO);
        if (finding->is_slow)
            causes_find(&finding->comparison, &finding->causes);
        inquiry->findings.items[kept++] = finding;
    }
    inquiry->findings.count = kept;
    vector_sort(&inquiry->findings, graver_first);
}

struct error *inquiry_answer(struct inquiry *inquiry, const struct input *recording,
                             const struct activity *activity, bool takes_roots)
{
    const struct map_entry *asked = inquiry->id ? map_find(&inquiry->roles, inquiry->id) : NULL;
    uint64_t only_name = asked ? asked->number >> 32 : UINT64_MAX;
    for (string_id name = 0; name < inquiry->by_name.count; name++)
        if (!inquiry->id || name == only_name)
            choose(inquiry, name, activity);
    struct error *error = request_reader_replay(
        &(struct request_reader){compare_request, inquiry, &inquiry->roles, takes_roots},
        recording);
    conclude(inquiry);
    return error;
}

void inquiry_deinit(struct inquiry *inquiry)
{
    vector_each (namesakes, &inquiry->by_name) {
        vector_free(&namesakes->finished);
        vector_free(&namesakes->unfinished);
    }
    vector_each (finding, &inquiry->findings)
        finding_destroy(*finding);
    vector_free(&inquiry->by_name);
    vector_free(&inquiry->findings);
    map_deinit(&inquiry->roles);
    string_table_deinit(&inquiry->names);
}
