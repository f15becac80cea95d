#include "capture/session/heap_notices.h"

#include <inttypes.h>

#include "capture/collect/file_check.h"
#include "symbols/symbol_table.h"

#define NONE_SEEN "no heap samples from"
#define SOME_SEEN "heap samples are incomplete for"

static void explain(struct collector *collector, const char *extent, const char *program,
                    const char *reason, const char *advice)
{
    AUTO_FREE char *notice =
        format_string("%s %s: it %s; %s", extent, path_base(program), reason, advice);
    collector_notice(collector, notice);
    collector->heap_was_explained = true;
}

void heap_explain_obstacle(struct refusals *refusals, const char *program,
                           enum preload_obstacle obstacle)
{
    static const char *const advice[] = {
        [OBSTACLE_FOREIGN] = "build it for x86-64",
        [OBSTACLE_STATIC] = "link it dynamically, so that dwell can stand in for malloc",
        [OBSTACLE_PRIVILEGED] = "run dwell as its owner",
    };
    /* The gate tells of musl and of an old glibc. A 32-bit program may be static, with no gate. */
    if (obstacle == OBSTACLE_32_BIT)
        refusals_explain(refusals, 0, program, preloading_obstacle_text(obstacle));
    else if (!obstacle_is_loader(obstacle) && obstacle != OBSTACLE_STATIC_GO)
        explain(refusals->collector, NONE_SEEN, program, preloading_obstacle_text(obstacle),
                advice[obstacle]);
}

/* A linked-in allocator either takes malloc's name, or has a prefix and stands beside it. */
static const char *own_allocator(const struct elf_file *file)
{
    static const char *const names[] = {"malloc", "je_malloc", "_rjem_malloc", "tc_malloc",
                                        "mi_malloc_aligned"};
    CLEANUP(symbol_table_deinit) struct symbol_table table = {0};
    symbol_table_add_file(&table, file);
    vector_each (symbol, &table.symbols)
        for (size_t i = 0; i < COUNT_OF(names); i++)
            if (strcmp(symbol->name, names[i]) == 0)
                return names[i];
    return NULL;
}

struct allocator_check {
    struct file_check check;
    struct collector *collector;
    const char *allocator;
};

static void find_allocator(struct file_check *check, const struct elf_file *file)
{
    ((struct allocator_check *)check)->allocator = own_allocator(file);
}

static void explain_allocator(struct file_check *check)
{
    const struct allocator_check *found = (struct allocator_check *)check;
    if (!found->allocator)
        return;
    AUTO_FREE char *reason = format_string(
        "has an allocator linked in (%s), whose own blocks dwell cannot see", found->allocator);
    explain(found->collector, SOME_SEEN, check->module->path, reason,
            "link that as a shared library, use its own profiler, or report blocks with "
            "dwell_heap_alloc");
}

void heap_check_program(struct refusals *refusals, struct module *program)
{
    struct collector *collector = refusals->collector;
    if (!collector->heap_period || !program->readable || program->allocator_was_checked)
        return;
    program->allocator_was_checked = true;
    enum preload_obstacle obstacle = preloading_obstacle_of(&program->file);
    if (obstacle) {
        heap_explain_obstacle(refusals, program->path, obstacle);
        return;
    }
    struct allocator_check *search = must_malloc(sizeof *search);
    *search = (struct allocator_check){
        .check = {.read = find_allocator, .report = explain_allocator, .module = program},
        .collector = collector};
    file_check_submit(&collector->checks, &search->check);
}

void heap_check_process(struct refusals *refusals, const struct process *process)
{
    const struct module *program = process->kernel_view.executable;
    if (!refusals->collector->heap_period || process->exec_ns <= process->image_ns || !program ||
        !program->readable || refusals_has_explained(refusals, program->path))
        return;
    enum preload_obstacle obstacle = preloading_obstacle_of(&program->file);
    /* A loader that was run by hand has reported under the name of the program that it ran. */
    if (obstacle_is_loader(obstacle) && program->file.has_interpreter)
        refusals_explain(refusals, process->pid, program->path, preloading_obstacle_text(obstacle));
}

void heap_explain_gaps(struct collector *collector, bool is_last)
{
    const struct capture_totals *totals = &collector->totals;
    if (totals->heap_events_lost) {
        AUTO_FREE char *count =
            format_string("%" PRIu64 " heap events were lost in all", totals->heap_events_lost);
        collector_notice(
            collector,
            "some allocations or frees were lost, so heap figures may be too low or too high: "
            "dwell stalled, or a signal handler allocated");
        if (is_last)
            collector_notice(collector, count);
    }
    if (is_last && collector->heap_period && !totals->heap_samples &&
        !collector->heap_was_explained)
        collector_notice(
            collector,
            "there are no heap samples: the program allocated too little (--heap=1 records every "
            "block), or it is static or has its own allocator (see dwell_heap_alloc)");
}
