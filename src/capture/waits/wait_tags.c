#include "capture/waits/wait_tags.h"

#include <inttypes.h>

#include "capture/names/frame_kind.h"

enum {
    /* Functions further out than this are the program's, and say nothing of the futex. */
    TELLING_FRAMES = 8,
    MAX_WAIT_TAGS = 6,
};

/* It has no padding, so that it can be compared as bytes. */
struct draft {
    const char *call;
    struct module *module; /* that holds the variable, or NULL */
    uint64_t variable;
    uint64_t socket;
    uint32_t stack;
    string_id object;
    string_id holder_name;
    pid_t holder;
    uint32_t goroutine_tags;
    uint16_t kind;
    uint8_t is_kind_in_doubt;
    uint8_t is_deadlocked;
};

struct wait_tags {
    struct batch_sequel sequel;
    struct batch *batch;
    uint32_t stream;
    struct wait_totals *totals;
    VECTOR(struct draft) drafts;
    struct id_index index;
    wanted_socket_vector unanswered; /* when the batch was closed */
};

struct telling_name {
    const char *part;
    enum wait_kind kind;
    bool is_glibc_condition;
};

/* Parts of mangled symbols too. A thread that parks does so for whatever called it. */
static const struct telling_name telling_names[] = {
    {"lll_lock_wait", WAIT_LOCK},
    {"pthread_cond_", WAIT_CONDITION, true},
    {"Condvar", WAIT_CONDITION},
    {"condvar", WAIT_CONDITION},
    {"CondVar", WAIT_CONDITION},
    {"sem_wait", WAIT_CONDITION},
    {"barrier_wait", WAIT_CONDITION},
    {"mpmc", WAIT_CHANNEL},
    {"mpsc", WAIT_CHANNEL},
    {"crossbeam_channel", WAIT_CHANNEL},
    {"pthread_join", WAIT_CHILD},
    {"pthread_clockjoin", WAIT_CHILD},
    {"pthread_mutex_", WAIT_LOCK},
    {"pthread_rwlock_", WAIT_LOCK},
    {"lock_contended", WAIT_LOCK},
    {"RwLock", WAIT_LOCK},
    {"RawMutex", WAIT_LOCK},
    {"Mutex8LockSlow", WAIT_LOCK},
    {"runtime.notesleep", WAIT_CONDITION},
    {"runtime.notetsleep", WAIT_CONDITION},
    {"runtime.lock2", WAIT_LOCK},
};

static const struct telling_name *find_telling_name(const struct chunk *chunk, uint32_t stack)
{
    for (int depth = 0; stack && depth < TELLING_FRAMES; depth++) {
        const struct chunk_location *location =
            &chunk->locations.items[chunk->stacks.items[stack - 1].location - 1];
        for (uint32_t i = 0; i < location->line_count; i++) {
            uint32_t function = chunk->lines.items[location->first_line + i].function;
            const char *symbol =
                string_table_get(&chunk->strings, chunk->functions.items[function - 1].symbol);
            for (size_t j = 0; j < COUNT_OF(telling_names); j++)
                if (strstr(symbol, telling_names[j].part))
                    return &telling_names[j];
        }
        stack = chunk->stacks.items[stack - 1].caller;
    }
    return NULL;
}

static void name_draft(struct chunk *chunk, struct draft *draft)
{
    const struct telling_name *telling =
        draft->is_kind_in_doubt ? find_telling_name(chunk, draft->stack) : NULL;
    draft->kind = telling ? (uint16_t)telling->kind : draft->kind;
    if (!draft->variable)
        return;
    /* Its waiters take turns at a pair of words, whose place in it differs between releases. */
    size_t size = telling && telling->is_glibc_condition ? sizeof(pthread_cond_t) : 0;
    uint64_t address =
        size ? draft->variable / sizeof(uint64_t) * sizeof(uint64_t) : draft->variable;
    AUTO_FREE char *name = draft->module ? module_name_variable(draft->module, address, size)
                                         : format_string("0x%" PRIx64, address);
    draft->object = string_table_intern(&chunk->strings, name);
}

static uint32_t add_tags(struct batch *batch, const struct draft *draft)
{
    const struct string_table *strings = &batch->chunk.strings;
    struct sample_tag tags[MAX_WAIT_TAGS] = {
        {.key = TAG_WAIT, .text = wait_kind_names[draft->kind]}};
    size_t count = 1;
    if (draft->call)
        tags[count++] = (struct sample_tag){.key = TAG_CALL, .text = draft->call};
    if (draft->object)
        tags[count++] =
            (struct sample_tag){.key = TAG_ON, .text = string_table_get(strings, draft->object)};
    if (draft->holder_name)
        tags[count++] = (struct sample_tag){.key = TAG_HOLDER,
                                            .text = string_table_get(strings, draft->holder_name)};
    if (draft->holder)
        tags[count++] = (struct sample_tag){.key = TAG_HOLDER_TID, .number = draft->holder};
    if (draft->is_deadlocked)
        tags[count++] = (struct sample_tag){.key = TAG_DEADLOCK, .text = "true"};
    return batch_add_tags(batch, draft->goroutine_tags, tags, count);
}

/* `stuck` has each deadlocked thread's sample. A cycle is told from its lowest tid on. */
static void describe_cycle(const struct wait_tags *tags, const struct map *stuck, uint32_t first,
                           struct warnings *warnings)
{
    struct chunk *chunk = &tags->batch->chunk;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer details = {0};
    uint32_t tid = first;
    size_t length = 0;
    do {
        const struct chunk_sample *sample = map_pointer(stuck, tid);
        if (!sample || tid < first || length++ == stuck->count)
            return;
        const struct draft *draft = &vector_at(&tags->drafts, sample->tags - 1);
        const char *name =
            string_table_get(&chunk->strings, chunk->threads.items[sample->thread - 1].name);
        buffer_printf(&text, "%s%s", text.count ? " and " : DEADLOCK_NOTICE, name);
        buffer_printf(&details, "%s%s (%u) waits for %s, held by %s (%d)",
                      details.count ? ", and " : ": ", name, tid,
                      string_table_get(&chunk->strings, draft->object),
                      string_table_get(&chunk->strings, draft->holder_name), draft->holder);
        tid = (uint32_t)draft->holder;
    } while (tid != first);
    buffer_add_text(&text, buffer_text(&details));
    chunk_add_notice(chunk, buffer_string(&text));
    map_insert(&chunk->notice_scopes, string_table_intern(&chunk->strings, buffer_string(&text)))
        ->number = AFFECTS_WAITS;
    warnings_add(warnings, "%s", buffer_string(&text));
}

static void report_deadlocks(const struct wait_tags *tags, struct warnings *warnings)
{
    struct chunk *chunk = &tags->batch->chunk;
    CLEANUP(map_deinit) struct map stuck = {0};
    vector_each (sample, &chunk->sampled.items[tags->stream].samples)
        if (vector_at(&tags->drafts, sample->tags - 1).is_deadlocked)
            map_insert(&stuck, chunk->threads.items[sample->thread - 1].tid)->pointer = sample;
    map_each (entry, &stuck)
        describe_cycle(tags, &stuck, (uint32_t)entry->key, warnings);
}

static void add_to_totals(const struct wait_tags *tags, const struct draft *draft,
                          const struct chunk_sample *sample)
{
    int64_t weight = (int64_t)sample->weight;
    const struct chunk *chunk = &tags->batch->chunk;
    const struct chunk_stack *leaf = &chunk->stacks.items[draft->stack - 1];
    tags->totals->by_kind[draft->kind] += weight;
    bool is_parked = !chunk->threads.items[sample->thread - 1].tid;
    if ((is_parked && draft->kind == WAIT_NETWORK) ||
        wait_may_be_for_work(draft->kind, draft->call ?: "",
                             string_table_get(&chunk->strings, draft->object)))
        tags->totals->for_work += weight;
    if (draft->kind != WAIT_RUNQUEUE && !leaf->caller &&
        !chunk->locations.items[leaf->location - 1].module)
        tags->totals->without_stack += weight;
}

/* Otherwise one wait would have a socket's inode in this batch, and its peer in the next. */
static void name_unanswered_sockets(struct wait_tags *tags)
{
    CLEANUP(map_deinit) struct map names = {0};
    sockets_look_up(&tags->unanswered);
    vector_each (wanted, &tags->unanswered) {
        AUTO_FREE char *name = TAKE(wanted->name);
        if (name)
            map_insert(&names, wanted->inode)->number =
                string_table_intern(&tags->batch->chunk.strings, name);
    }
    vector_each (draft, &tags->drafts) {
        const struct map_entry *named = map_find(&names, draft->socket);
        draft->object = named ? (string_id)named->number : draft->object;
    }
}

static void finish_drafts(struct batch_sequel *sequel, struct batch *batch,
                          struct warnings *warnings)
{
    struct wait_tags *tags = (struct wait_tags *)sequel;
    AUTO_VECTOR u32_vector ids = {0};
    name_unanswered_sockets(tags);
    vector_each (draft, &tags->drafts) {
        name_draft(&batch->chunk, draft);
        vector_push(&ids, add_tags(batch, draft));
    }
    report_deadlocks(tags, warnings);
    vector_each (sample, &batch->chunk.sampled.items[tags->stream].samples) {
        add_to_totals(tags, &vector_at(&tags->drafts, sample->tags - 1), sample);
        sample->tags = vector_at(&ids, sample->tags - 1);
    }
}

static void destroy(struct batch_sequel *sequel)
{
    struct wait_tags *tags = (struct wait_tags *)sequel;
    vector_each (draft, &tags->drafts)
        module_release(draft->module);
    vector_free(&tags->drafts);
    vector_free(&tags->unanswered);
    id_index_deinit(&tags->index);
    free(tags);
}

struct wait_tags *wait_tags_attach(struct batch *batch, uint32_t stream, struct wait_totals *totals)
{
    struct wait_tags *tags = must_malloc(sizeof *tags);
    *tags = (struct wait_tags){.sequel = {.run = finish_drafts, .destroy = destroy},
                               .batch = batch,
                               .stream = stream,
                               .totals = totals};
    vector_push(&batch->sequels, &tags->sequel);
    return tags;
}

uint32_t wait_tags_draft(struct wait_tags *tags, enum wait_kind kind, const struct wait_site *site,
                         uint32_t stack, uint32_t goroutine_tags)
{
    struct string_table *strings = &tags->batch->chunk.strings;
    struct draft draft = {.kind = (uint16_t)kind, .stack = stack, .goroutine_tags = goroutine_tags};
    if (site) {
        const struct wait_cause *cause = &site->cause;
        draft.call = cause->call;
        draft.module = site->variable.module;
        draft.variable = draft.module ? site->variable.address : cause->variable;
        draft.socket = cause->socket;
        draft.object = string_table_intern(strings, cause->object ?: "");
        draft.holder_name = string_table_intern(strings, cause->holder_name);
        draft.holder = cause->holder;
        draft.is_kind_in_doubt = cause->is_kind_in_doubt;
        draft.is_deadlocked = cause->is_deadlocked;
    }
    uint64_t hash = hash_bytes(&draft, sizeof draft);
    id_index_each (candidate, &tags->index, hash)
        if (memcmp(&tags->drafts.items[candidate.id], &draft, sizeof draft) == 0)
            return candidate.id + 1;
    id_index_add(&tags->index, hash, tags->drafts.count);
    module_retain(draft.module);
    vector_push(&tags->drafts, draft);
    return (uint32_t)tags->drafts.count;
}

uint32_t wait_tags_goroutine_of(const struct wait_tags *tags, uint32_t draft)
{
    return vector_at(&tags->drafts, draft - 1).goroutine_tags;
}

void wait_tags_name_sockets(struct wait_tags *tags, struct socket_names *sockets)
{
    bool lacks_name = false;
    vector_each (draft, &tags->drafts) {
        if (!draft->socket)
            continue;
        const char *name = socket_names_find(sockets, draft->socket);
        AUTO_FREE char *stand_in =
            name ? NULL : format_string("socket:[%" PRIu64 "]", draft->socket);
        draft->object = string_table_intern(&tags->batch->chunk.strings, name ?: stand_in);
        lacks_name |= !name;
    }
    if (lacks_name)
        socket_names_copy_unanswered(sockets, &tags->unanswered);
}
