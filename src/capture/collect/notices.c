/* Every notice goes into the recording. The first few thousand are also kept, to be printed. */
#include "capture/collect/collector.h"

static void write_notice(struct batch *batch, const char *notice, uint32_t scope)
{
    chunk_add_notice(&batch->chunk, notice);
    string_id id = string_table_intern(&batch->chunk.strings, notice);
    map_insert(&batch->chunk.notice_scopes, id)->number |= scope;
}

void collector_notice_about(struct collector *collector, uint32_t scope, const char *notice)
{
    if (notice_set_add(&collector->notices, notice, scope))
        write_notice(collector->batch, notice, scope);
}

void collector_notice(struct collector *collector, const char *notice)
{
    collector_notice_about(collector, AFFECTS_EVERYTHING, notice);
}

void collector_restate_notices(struct collector *collector)
{
    const struct notice_set *notices = &collector->notices;
    vector_each (notice, &notices->kept)
        write_notice(collector->batch, string_table_get(&notices->texts, notice->text),
                     notice->scope);
}

void collector_notice_error(struct collector *collector, struct error *error)
{
    if (error)
        collector_notice(collector, error->message);
    error_free(error);
}
