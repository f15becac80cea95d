#include "capture/session/call_source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "symbols/demangle.h"

enum {
    MAX_WAITING_CALLERS = 1 << 20
};

static void reply(const struct ring_record *request, uint64_t offset, uint64_t size)
{
    request->reply->offset = offset;
    request->reply->size = size;
    request->reply->request = request->header.order;
}

static bool store(struct call_source *source, struct module_plan *plan)
{
    if (!plan->stored_at)
        plan->stored_at = shared_pool_store(&source->session->pool, buffer_text(&plan->bytes));
    return plan->stored_at;
}

static void record_unhooked(struct call_source *source)
{
    struct chunk *chunk = &source->collector->batch->chunk;
    const struct planner *planner = &source->planner;
    for (; source->unhooked_recorded < planner->unhooked.count; source->unhooked_recorded++) {
        const struct unhooked_function *function =
            &planner->unhooked.items[source->unhooked_recorded];
        struct chunk_unhooked entry = {string_table_intern(&chunk->strings, function->name)};
        entry.module = string_table_intern(&chunk->strings, function->module);
        entry.reason = string_table_intern(&chunk->strings, function->reason);
        vector_push(&chunk->unhooked, entry);
    }
}

void call_source_plan_all(struct call_source *source, const struct address_space *space)
{
    int64_t start_ns = monotonic_ns();
    planner_plan(&source->planner, space);
    source->planning_ns += monotonic_ns() - start_ns;
    record_unhooked(source);
}

void call_source_plan(struct call_source *source, const struct ring_record *request,
                      struct process *process, struct module *module)
{
    call_source_plan_all(source, &process->loader_view);
    struct module_plan *plan = planner_find(&source->planner, module);
    if (plan && store(source, plan)) {
        reply(request, plan->stored_at, plan->bytes.count);
        return;
    }
    AUTO_FREE char *notice =
        format_string("%s could not be hooked, so its calls are missing", module->path);
    /* A library of data alone has no plan, and no calls to miss. */
    if (plan || !module->readable)
        collector_notice_about(source->collector, AFFECTS_CALLS, notice);
    reply(request, 0, 0);
}

void call_source_ready(struct call_source *source, const struct ring_record *request)
{
    struct planner *planner = &source->planner;
    if (!source->has_started && request->pid == source->collector->root && !planner->hooked_roots &&
        !planner_may_find_more(planner)) {
        source->refusal = planner_explain_no_root(planner);
        kill(request->pid, SIGKILL);
    }
    source->has_started = true;
    reply(request, 0, 0);
}

static struct symbolizer *symbolizer_of(struct call_source *source, struct module *module)
{
    struct map_entry *entry = map_insert(&source->symbolizers, (uintptr_t)module);
    if (!entry->pointer)
        error_free(symbolizer_create(fcntl(module->file.descriptor, F_DUPFD_CLOEXEC, 0),
                                     module->path, (struct symbolizer **)&entry->pointer));
    return entry->pointer;
}

/* Returns how many lines it added. */
static int64_t add_caller(struct call_source *source, struct buffer *text, struct code_frame frame,
                          int64_t most)
{
    struct symbolizer *symbolizer =
        frame.module && frame.module->readable ? symbolizer_of(source, frame.module) : NULL;
    if (!symbolizer) {
        buffer_add_string(text, FRAME_UNKNOWN "\n");
        return 1;
    }
    struct source_frames lines = symbolizer_lookup(symbolizer, frame.address);
    int64_t count = LESSER((int64_t)lines.count, most);
    for (const struct source_frame *line = lines.items; line < lines.items + count; line++) {
        AUTO_FREE char *name = shown_name_of(line->symbol);
        if (line->line)
            buffer_printf(text, "%s (%s:%u)\n", name, path_base(line->file), line->line);
        else
            buffer_printf(text, "%s\n", name);
    }
    return count;
}

void call_source_add_callers(struct call_source *source, uint64_t order, struct process *process,
                             const struct snapshot *snapshot)
{
    AUTO_VECTOR code_frame_vector frames = {0};
    bool is_whole = snapshot && !unwind(source->planner.injects ? &source->injected_space
                                                                : &process->loader_view,
                                        snapshot, &frames);
    struct buffer text = {0};
    int64_t left = source->planner.options->callers;
    vector_each (frame, &frames)
        if (left && !(frame->module && frame->module->is_preloaded))
            left -= add_caller(source, &text, *frame, left);
    if (left && !is_whole)
        buffer_add_string(&text, FRAME_TRUNCATED "\n");
    text.count -= text.count > 0;
    free(call_source_take_callers(source, order));
    if (source->callers.count < MAX_WAITING_CALLERS)
        map_insert(&source->callers, order)->pointer = buffer_release(&text);
    buffer_deinit(&text);
}

char *call_source_take_callers(struct call_source *source, uint64_t order)
{
    char *text = map_pointer(&source->callers, order);
    map_remove(&source->callers, order);
    return text;
}

const struct hooked_site *call_source_site(const struct call_source *source, uint32_t id)
{
    return id && id <= source->planner.sites.count ? &source->planner.sites.items[id - 1] : NULL;
}

struct error *call_source_conclude(struct call_source *source)
{
    if (!source->session)
        return NULL;
    uint64_t missed = source->session->session->calls.missed_patches;
    AUTO_FREE char *notice = format_string(
        "%" PRIu64 " hooks could not be put in place, so their calls are missing: the "
        "code may not be changed, or a debugger has changed it",
        missed);
    if (missed)
        collector_notice_about(source->collector, AFFECTS_CALLS, notice);
    AUTO_FREE char *skipped = format_string(
        "%" PRIu64 " times a goroutine's stack had no room for a hook, so calls may be missing",
        (uint64_t)source->session->session->calls.skipped_probes);
    if (source->session->session->calls.skipped_probes)
        collector_notice_about(source->collector, AFFECTS_CALLS, skipped);
    if (source->refusal)
        return TAKE(source->refusal);
    /* The function may be in a program that could not load the library, which a warning names. */
    if (source->collector->has_named_refusal)
        return NULL;
    if (!source->has_started)
        return error_new("the program did not load dwell's library, so no calls were followed");
    return source->planner.hooked_roots ? NULL : planner_explain_no_root(&source->planner);
}

void call_source_deinit(struct call_source *source)
{
    map_each (entry, &source->symbolizers)
        symbolizer_destroy(entry->pointer);
    map_deinit(&source->symbolizers);
    map_each (entry, &source->callers)
        free(entry->pointer);
    map_deinit(&source->callers);
    address_space_deinit(&source->injected_space);
    error_free(source->refusal);
    planner_deinit(&source->planner);
}
