#include "report/call_profile.h"

#include "profile/formats/named_stacks.h"

enum {
    DEEPEST_PATH = 1000 /* deeper calls' time goes to their caller at this depth */
};

static struct map_entry *open_path(struct call_profile *calls, const struct trace_thread *thread,
                                   size_t depth)
{
    return map_insert(&calls->open,
                      map_key_pair((uint32_t)thread->index, (uint32_t)LESSER(depth, DEEPEST_PATH)));
}

void call_profile_open(struct call_profile *calls, const struct trace_call *call)
{
    size_t depth = call->thread->call_count;
    if (depth > DEEPEST_PATH)
        return;
    if (!call->name->tag)
        call->name->tag = string_table_add(&calls->names, call->name->text);
    uint32_t caller = (uint32_t)open_path(calls, call->thread, depth - 1)->number;
    struct map_entry *id = map_insert(&calls->path_ids, map_key_pair(caller, call->name->tag));
    if (!id->number) {
        vector_push(&calls->paths, {caller, call->name->tag});
        id->number = calls->paths.count;
    }
    open_path(calls, call->thread, depth)->number = id->number;
}

void call_profile_close(struct call_profile *calls, const struct trace_call *call)
{
    uint64_t id = open_path(calls, call->thread, call->thread->call_count)->number;
    if (!id || call->is_inherited || call->is_off_stack || call->ending == SPAN_SUSPENDED)
        return;
    struct call_path *path = &vector_at(&calls->paths, id - 1);
    path->self_ns = (int64_t)((uint64_t)path->self_ns + call->running_ns - call->callees_ns);
    path->count++;
}

struct error *call_profile_convert(const struct call_profile *calls, struct profile *profile)
{
    profile_init(profile);
    profile_add_sample_type(profile, "calls", "count");
    profile_add_sample_type(profile, "traced", "nanoseconds");
    AUTO_NAMED_STACKS struct named_stacks stacks = {.builder = {profile}};
    vector_each (path, &calls->paths) {
        for (const struct call_path *frame = path; frame;
             frame = frame->caller ? &calls->paths.items[frame->caller - 1] : NULL)
            named_stacks_add_frame(
                &stacks,
                (struct function){.name = profile_intern_text(
                                      profile, string_table_text(&calls->names, frame->name))},
                0, (struct location){.mapping = NO_MAPPING});
        named_stacks_add_sample(&stacks, (const int64_t[]){path->count, path->self_ns});
    }
    return named_stacks_check(&stacks);
}

void call_profile_deinit(struct call_profile *calls)
{
    string_table_deinit(&calls->names);
    vector_free(&calls->paths);
    map_deinit(&calls->path_ids);
    map_deinit(&calls->open);
}
