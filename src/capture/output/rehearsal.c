#include "capture/output/rehearsal.h"

#include "capture/names/locations.h"

struct rehearsal {
    struct job job;
    struct chunk chunk;
    struct stack_index stacks;
};

static void name_frames(struct job *job)
{
    struct rehearsal *rehearsal = (struct rehearsal *)job;
    locations_name(&rehearsal->chunk, rehearsal->stacks.modules.items, NULL);
}

static void destroy(struct job *job)
{
    AUTO_FREE struct rehearsal *rehearsal = (struct rehearsal *)job;
    stack_index_deinit(&rehearsal->stacks);
    chunk_deinit(&rehearsal->chunk);
}

void rehearse_naming(struct collector *collector, size_t *rehearsed)
{
    const struct batch *batch = collector->batch;
    struct rehearsal *rehearsal = must_calloc(1, sizeof *rehearsal);
    rehearsal->job = (struct job){.work = name_frames, .conclude = destroy};
    for (; *rehearsed < batch->chunk.locations.count; ++*rehearsed) {
        const struct chunk_location *location = &batch->chunk.locations.items[*rehearsed];
        struct module *module = stack_index_module_of(&batch->stacks, location);
        /* The names of generated code depend on when they are asked for. */
        if (module && !module->kind)
            stack_index_add_frame(
                &rehearsal->stacks, &rehearsal->chunk, 0,
                (struct code_frame){.module = module, .address = location->address});
    }
    if (rehearsal->chunk.locations.count)
        worker_submit(&collector->checks, &rehearsal->job);
    else
        destroy(&rehearsal->job);
}
