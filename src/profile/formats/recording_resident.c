#include "profile/formats/recording_resident.h"

#include "profile/units.h"

uint32_t resident_replay_process(struct resident_replay *replay, uint64_t recording_id,
                                 uint32_t pid)
{
    struct map_entry *place = map_insert(&replay->places, hash_pair(recording_id, pid));
    if (!place->number) {
        vector_push(&replay->processes, {0});
        place->number = replay->processes.count;
    }
    return (uint32_t)place->number - 1;
}

void resident_replay_reading(struct resident_replay *replay, uint32_t process,
                             const struct chunk_heap_event *event)
{
    struct process_memory *memory = &replay->processes.items[process];
    if (event->kind == HEAP_PROCESS_ENDED) {
        memory->has_ended = true;
        return;
    }
    memory->has_ended = false;
    memory->parts[event->kind - HEAP_RESIDENT] = event->amount;
    memory->heap_at_reading = memory->heap_in_use;
    memory->reading_ns = GREATER(event->time_ns, 1);
}

static struct figure format_bytes(long double bytes)
{
    return format_value((int64_t)LESSER(GREATER(bytes, 0), (long double)(INT64_MAX / 2)), "bytes",
                        "auto");
}

void resident_replay_explain(const struct resident_replay *replay, struct profile *profile,
                             bool misses_past)
{
    long double parts[RESIDENT_PARTS] = {0}, total = 0, in_use = 0, touched = 0;
    size_t count = 0;
    int64_t time_ns = 0;
    vector_each (memory, &replay->processes) {
        if (!memory->reading_ns || memory->has_ended)
            continue;
        count++;
        time_ns = GREATER(time_ns, memory->reading_ns);
        in_use += GREATER(memory->heap_at_reading, 0);
        touched += LESSER(GREATER(memory->heap_at_reading, 0), memory->parts[RESIDENT_HEAP]);
        for (size_t part = 0; part < RESIDENT_PARTS; part++) {
            parts[part] += memory->parts[part];
            total += memory->parts[part];
        }
    }
    if (!count)
        return;
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "Resident: %s", format_bytes(total).text);
    if (count > 1)
        buffer_printf(&line, " in %zu processes", count);
    buffer_printf(&line, " at %s = %s in use", format_value(time_ns, "ns", "auto").text,
                  format_bytes(touched).text);
    /* A block takes no memory until it is written to. */
    if (in_use > touched * 1.25L)
        buffer_printf(&line, " (of %s allocated)", format_bytes(in_use).text);
    const struct {
        long double bytes;
        const char *what;
    } others[] = {
        {parts[RESIDENT_HEAP] - touched, misses_past || count > 1
                                             ? "older, static or kept by the allocator"
                                             : "static or kept by the allocator"},
        {parts[RESIDENT_MAPPED], "mapped"},
        {parts[RESIDENT_SHARED], "shared"},
        {parts[RESIDENT_FILES], "files"},
        {parts[RESIDENT_STACKS], "stacks"},
    };
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (others[i].bytes >= 1)
            buffer_printf(&line, " + %s %s", format_bytes(others[i].bytes).text, others[i].what);
    profile_add_comment(profile, buffer_text(&line));
}

void resident_replay_deinit(struct resident_replay *replay)
{
    map_deinit(&replay->places);
    vector_free(&replay->processes);
}
