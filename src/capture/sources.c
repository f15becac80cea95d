#include "capture/sources.h"

struct error *sources_start(struct sources *sources, const struct source_type *const *table,
                            struct recorder *recorder)
{
    for (; *table; table++) {
        void *state = NULL;
        TRY((*table)->start(recorder, &state));
        if (state)
            vector_push(&sources->running, {.type = *table, .state = state});
    }
    return NULL;
}

bool sources_drain(const struct sources *sources)
{
    SOURCES_CALL(sources, begin_round);
    bool is_busy = false;
    vector_each (source, &sources->running)
        is_busy |= source->type->drain && source->type->drain(source->state);
    return is_busy;
}

int64_t sources_next_drain_ns(const struct sources *sources)
{
    int64_t earliest_ns = INT64_MAX;
    vector_each (source, &sources->running) {
        int64_t own_ns =
            source->type->next_drain_ns ? source->type->next_drain_ns(source->state) : INT64_MAX;
        earliest_ns = LESSER(earliest_ns, own_ns);
    }
    return earliest_ns;
}

bool sources_are_tracing(const struct sources *sources, pid_t tid)
{
    vector_each (source, &sources->running)
        if (source->type->is_tracing && source->type->is_tracing(source->state, tid))
            return true;
    return false;
}

void sources_stop(struct sources *sources)
{
    SOURCES_CALL(sources, stop);
    vector_free(&sources->running);
}
